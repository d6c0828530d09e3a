import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import type { ConfigurationFinding } from '../../engine/rule.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import type { ConfiguredLogin, QuotedReference } from '../../model/login.ts';

type Setting = QuotedReference['setting'] | 'key_name';

const CONSEQUENCES: Record<Setting, string> = {
  host: 'Terraform looks that text up in DNS until the timeout',
  user: 'Terraform logs in with that text as the user name, and is denied until the timeout',
  private_key: 'The provisioner fails before it connects, because that text is not a key',
  key_name: 'The launch fails with InvalidKeyPair.NotFound',
};

/** The codes that only describe a consequence of the quoted value. */
const CONSEQUENCE_CODES: Record<QuotedReference['setting'], string[]> = {
  host: ['connection-unknown', 'host-not-in-configuration'],
  user: ['connection-user-wrong', 'user-not-created', 'user-not-compared'],
  private_key: ['connection-key-unreadable'],
};

const KEY_NAME_REFERENCE = /^(var\.\w+|each\.(key|value)|(data\.)?aws_key_pair\.[\w.[\]-]+|module\.[\w-]+\.\w+_\w+)$/;

export const quotedReferenceFindings = defineFindings({
  'reference-quoted': defineFinding<{ setting: Setting; name: string; expression: string }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ name, expression }) => `${name} is the text "${expression}", not a reference.`,
    formatMessage: ({ setting, name, expression }) =>
      `${name} has ${expression} inside quotes, so it is not evaluated. ${CONSEQUENCES[setting]}.`,
    createFix: ({ expression }) => createManualFix(`Write ${expression} without quotes.`),
  }),
});

/** Reports a `key_name` that is the text of a reference, unless a key pair with that name is known. */
export function checkQuotedKeyName({ id, keyName, keyPair, launch, location }: Instance): ConfigurationFinding[] {
  const expression = getKnownValue(keyName);
  if (!expression || !launch?.isNew || getKnownValue(keyPair) || !KEY_NAME_REFERENCE.test(expression)) return [];
  const args = { setting: 'key_name', name: 'key_name', expression } as const;
  return [{ ...quotedReferenceFindings.create('reference-quoted', args, { resource: id, location }), target: id }];
}

/** Reports the arguments of `login` that contain a reference inside quotes. */
export function checkQuotedReferences({ quotedReferences = [] }: ConfiguredLogin): RawFinding[] {
  return quotedReferences.map(({ location, ...args }) =>
    quotedReferenceFindings.create('reference-quoted', args, { location }),
  );
}

/** Removes from `rawFindings` those that only follow from a quoted reference in the login of `target`. */
export function removeQuotingConsequences(rawFindings: RawFinding[], { target }: RuleContext): RawFinding[] {
  const codes = (target.login?.quotedReferences ?? []).flatMap(({ setting }) => CONSEQUENCE_CODES[setting]);
  return rawFindings.filter(({ code }) => !codes.includes(code));
}
