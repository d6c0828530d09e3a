import { join } from 'shlex';
import type { FixProposal } from '../../engine/finding.ts';
import { formatHclBlock, type HclAttributeValues, type RawHcl } from '../../engine/fix/hcl.ts';
import {
  buildSshCommand,
  buildSshwhyCommand,
  getKeyFilePath,
  toOperandArguments,
} from '../../engine/login/commands.ts';
import type { Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { toHclString } from '../../model/hcl-string.ts';
import type { LocalKey } from '../../model/probe.ts';
import { getSshClient, usesConnectionBlock } from '../../model/ssh-client.ts';

export const ADD_KEY_FIX: FixProposal = {
  summary:
    'To add a key, connect through Session Manager or EC2 Instance Connect. Replacing the instance also works, but discards its root volume.',
  commands: [],
};

export function createConnectionBlockFix(summary: string, attributes: HclAttributeValues): FixProposal {
  return { summary, commands: [], terraform: formatHclBlock('connection', attributes) };
}

/** Creates a fix that sets `variable` for an inventory host. Returns `undefined` for any other target. */
function createInventoryFix({ inventoryHost }: Target, variable: string, value: string): FixProposal | undefined {
  return (
    inventoryHost && {
      summary: `In the inventory, set ${variable} for ${inventoryHost.name} to ${value}.`,
      commands: [],
    }
  );
}

export function createInventoryUserFix(target: Target, user: string): FixProposal | undefined {
  return createInventoryFix(target, target.inventoryHost?.userVariable ?? '', user);
}

export function createInventoryKeyFix(target: Target, path: string): FixProposal | undefined {
  return createInventoryFix(target, 'ansible_ssh_private_key_file', path);
}

/** Creates a fix that adds the ssh_config `option` for an inventory host. */
export function createInventoryOptionFix({ inventoryHost }: Target, option: string): FixProposal | undefined {
  return (
    inventoryHost && {
      summary: `In the inventory, add "-o ${option}" to ansible_ssh_common_args for ${inventoryHost.name}.`,
      commands: [],
    }
  );
}

export function buildKeyFileExpression(path: string = 'PATH_OF_THE_PRIVATE_KEY'): RawHcl {
  return { hcl: `file(${toHclString(path)})` };
}

export function createLoginUserFix(target: Target, user: string, key?: LocalKey): FixProposal {
  const summary = `Log in as ${user}.`;
  const buildCommand = getKnownValue(target.host) ? buildSshCommand : buildSshwhyCommand;
  const fix = usesConnectionBlock(target)
    ? createConnectionBlockFix(summary, { user })
    : (createInventoryUserFix(target, user) ?? {
        summary,
        commands: [buildCommand(target, user, getKeyFilePath(key))],
      });
  return { ...fix, user };
}

export function createPrivateKeyFix(target: Target, user: string | undefined, pair: string | undefined): FixProposal {
  const keyDescription = pair ? `the private key of key pair "${pair}"` : 'your private key';
  if (usesConnectionBlock(target))
    return createConnectionBlockFix(`Set private_key to ${keyDescription}.`, { private_key: buildKeyFileExpression() });
  // ssh does not offer the -i key to a jump host.
  if (target.isJump) {
    const summary = `Add ${keyDescription} to your agent, or set it as the jump host's IdentityFile in your ssh_config`;
    return {
      summary: `${summary}: ${join(['ssh-add', ...toOperandArguments(target.unusedIdentity ?? 'KEY_FILE')])}`,
      commands: [],
    };
  }
  return (
    createInventoryKeyFix(target, `the path of ${keyDescription}`) ?? {
      summary: `Pass ${keyDescription} with -i: ${buildSshwhyCommand(target, user, 'KEY_FILE')}`,
      commands: [],
    }
  );
}

/** Creates a fix that offers `key` alone or first, so that the agent's other keys do not exhaust MaxAuthTries. */
export function createSingleKeyFix(target: Target, user: string, key: LocalKey | undefined): FixProposal {
  const path = getKeyFilePath(key);
  if (usesConnectionBlock(target)) {
    return key?.origin === 'agent'
      ? createConnectionBlockFix('Offer that agent key first.', { agent_identity: key.label })
      : createConnectionBlockFix(`Specify the key: ${getSshClient(target).displayName} then offers no other.`, {
          private_key: buildKeyFileExpression(path),
        });
  }
  const optionFix = createInventoryOptionFix(target, 'IdentitiesOnly=yes');
  if (optionFix) {
    const keyDescription = path ?? 'the correct key (for an agent key, its .pub file)';
    return { ...optionFix, summary: `${optionFix.summary} Set ansible_ssh_private_key_file to ${keyDescription}.` };
  }
  const command = buildSshCommand(target, user, path ?? 'KEY_FILE', ['-o', 'IdentitiesOnly=yes']);
  return path
    ? { summary: 'Offer only that key.', commands: [command] }
    : { summary: `Offer only the correct key (for an agent key, use its .pub file): ${command}`, commands: [] };
}

export function createOfferKeyFix(target: Target, user: string, key: LocalKey): FixProposal {
  const path = getKeyFilePath(key);
  if (path && (key.problem?.kind === 'encrypted' || key.problem?.kind === 'wrong-passphrase')) {
    return {
      summary: 'Add the key to your agent, and run again.',
      commands: [
        join(['ssh-add', ...toOperandArguments(path)]),
        ...(target.runBy ? [] : [buildSshwhyCommand(target, user)]),
      ],
    };
  }
  return path
    ? (createInventoryKeyFix(target, path) ?? {
        summary: 'Try that key with ssh.',
        commands: [buildSshCommand(target, user, path)],
      })
    : createPrivateKeyFix(target, user, undefined);
}
