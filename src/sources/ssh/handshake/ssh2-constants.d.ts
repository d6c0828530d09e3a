declare module 'ssh2/lib/protocol/constants.js' {
  const constants: Record<`SUPPORTED_${'KEX' | 'SERVER_HOST_KEY' | 'CIPHER' | 'MAC'}`, string[]>;
  export default constants;
}
