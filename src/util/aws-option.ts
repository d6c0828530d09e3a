/** Formats an option as arguments. Uses `--name=value` if the AWS CLI would otherwise parse `value` as an option. */
export function formatAwsOption(name: string, value: string): string[] {
  return /^-(?!\d+$)/.test(value) ? [`--${name}=${value}`] : [`--${name}`, value];
}
