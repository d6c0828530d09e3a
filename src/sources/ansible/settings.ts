import { createMissingFact, type Fact, isMissing } from '../../model/fact.ts';
import { ANSIBLE_DEFAULT, formatOrigin, type SettingOrigin } from '../../model/setting-origin.ts';
import { type AnsibleConfig, getConfigValue, resolveConfigPath } from './config.ts';
import { type Data, type DataMap, toBoolean, toText } from './data.ts';
import { expandHome, toAbsolutePath } from './files.ts';
import { SETTINGS, type SettingDefinition } from './setting-definitions.ts';
import { buildSshArguments } from './ssh-arguments.ts';
import { renderValue, type TemplateScope } from './template.ts';
import type { AnsibleCommand, AnsibleHostSettings, AnsibleSetting } from './types.ts';
import { findVariable } from './variables.ts';
import { splitWords } from './words.ts';

export interface SettingSources {
  scope: TemplateScope;
  /** The keywords of the play, and of the task that first connects. */
  keywords: DataMap | undefined;
  command: AnsibleCommand;
  config: AnsibleConfig;
}

/** Converts a scalar. Returns `undefined` if `text` is not `description`. */
interface SettingType<T> {
  description: string;
  parse(text: string): T | undefined;
  /** A placeholder in the value makes the setting missing. */
  needsLiteral?: boolean;
  /** An empty value is parsed. By default, it leaves the setting unset. */
  allowsEmpty?: boolean;
}

const TEXT: SettingType<string> = { description: 'a string', parse: (text) => text };
/** Unlike other text, an empty host is passed to ssh as it is. */
const HOST: SettingType<string> = { ...TEXT, allowsEmpty: true };
const BOOLEAN: SettingType<boolean> = {
  description: 'a boolean',
  parse: toBoolean,
  needsLiteral: true,
  allowsEmpty: true,
};
const INTEGER: SettingType<number> = {
  description: 'an integer',
  allowsEmpty: true,
  parse: (text) => (/^\d+(\.0*)?$/.test(text.trim()) ? Number(text) : undefined),
  needsLiteral: true,
};
const PORT: SettingType<number> = {
  ...INTEGER,
  description: 'an integer from 1 to 65535',
  parse: (text) => (Number(text) >= 1 && Number(text) <= 65_535 ? INTEGER.parse(text) : undefined),
};
const WORDS: SettingType<string[]> = {
  description: 'a list of arguments with balanced quotes',
  allowsEmpty: true,
  parse: (text) =>
    splitWords(text)
      ?.map((word) => word.trim())
      .filter(Boolean),
};
const PLUGIN_NAME: SettingType<string> = {
  description: 'a plugin name',
  parse: (text) => text.replace(/^ansible\.(builtin|legacy)\./, '').replace(/^smart$/, 'ssh'),
  needsLiteral: true,
};

/** Finds the strongest source of a setting.  Only `value` is missing if the source is known but its template is not. */
function findSetting(
  definition: SettingDefinition,
  { scope, keywords, command, config }: SettingSources,
  allowsSecrets = false,
): AnsibleSetting<Data> | undefined {
  for (const name of definition.variables.toReversed()) {
    const { entry, unreadLayer } = findVariable(scope.layers, name);
    if (!entry) continue;
    if (unreadLayer) return unreadLayer;
    const value = renderValue(entry, scope, { allowsSecrets });
    if (value !== null) return { value, origin: entry.origin, name };
  }
  const unreadLayer = definition.variables.length > 0 && scope.layers.findLast(isMissing);
  if (unreadLayer) return unreadLayer;
  const keyword = keywords?.get(definition.keyword ?? '');
  if (keyword && keyword.value !== null)
    return { value: renderValue(keyword, scope), origin: keyword.origin, name: definition.keyword };
  const setting =
    command.error ??
    definition.flags?.map((flag) => command.options?.[flag]).find(Boolean) ??
    getConfigValue(config, definition);
  if (!setting || isMissing(setting)) return setting;
  // Ansible renders such a value only if it becomes the default of a keyword.
  const value = definition.keyword ? renderValue(setting, scope) : setting.value;
  const isPath = definition.isPath && typeof value === 'string' && value !== '';
  return { ...setting, value: isPath ? resolveConfigPath(config, { ...setting, value }) : value };
}

/** Resolves how Ansible connects to the host `name`, which the inventory lists at `origin`. */
export function resolveHostSettings(
  name: string,
  origin: SettingOrigin,
  sources: SettingSources,
): Omit<AnsibleHostSettings, 'unreadFiles'> {
  const { context } = sources.config;

  function getOptional<T>(definition: SettingDefinition, type: SettingType<T>): AnsibleSetting<T> | undefined {
    const setting = findSetting(definition, sources);
    if (!setting || isMissing(setting)) return setting;
    if (isMissing(setting.value)) return setting.value;
    const text = toText(setting.value);
    if (text === '' && !type.allowsEmpty) return undefined;
    const placeholder = text && type.needsLiteral ? context.findPlaceholder?.(text) : undefined;
    if (placeholder) return placeholder;
    const value = text === undefined ? undefined : type.parse(text);
    if (value !== undefined) return { ...setting, value };
    const source = formatOrigin(setting.origin);
    return createMissingFact(`${setting.name ? `${setting.name} from ${source}` : source} is not ${type.description}`);
  }

  function getSetting<T>(definition: SettingDefinition, type: SettingType<T>, defaultValue: T): AnsibleSetting<T> {
    return getOptional(definition, type) ?? { value: defaultValue, origin: ANSIBLE_DEFAULT };
  }

  /** A secret that cannot be evaluated, such as a vault value, counts as present. */
  function checkSecret(definition: SettingDefinition, prompt?: SettingDefinition): AnsibleSetting<boolean> {
    const setting = findSetting(definition, sources, true);
    if (setting) return isMissing(setting) ? setting : { ...setting, value: Boolean(setting.value) };
    return prompt ? getSetting(prompt, BOOLEAN, false) : { value: false, origin: ANSIBLE_DEFAULT };
  }

  const connection = getSetting(SETTINGS.connection, PLUGIN_NAME, 'ssh');
  const sshSettings = {
    host: getOptional(SETTINGS.host, HOST) ?? { value: name, origin },
    user: getOptional(SETTINGS.user, TEXT),
    port: getOptional(SETTINGS.port, PORT),
    privateKeyFile: getOptional(SETTINGS.privateKeyFile, TEXT),
    hasInlinePrivateKey: checkSecret(SETTINGS.privateKey),
    hasPassword: checkSecret(SETTINGS.password, SETTINGS.askPassword),
    hostKeyChecking: getSetting(SETTINGS.hostKeyChecking, BOOLEAN, true),
    timeoutSeconds: getSetting(SETTINGS.timeout, INTEGER, 10),
    sshArgs: getSetting(SETTINGS.sshArgs, WORDS, ['-C', '-o', 'ControlMaster=auto', '-o', 'ControlPersist=60s']),
    sshCommonArgs: getSetting(SETTINGS.sshCommonArgs, WORDS, []),
    sshExtraArgs: getSetting(SETTINGS.sshExtraArgs, WORDS, []),
  };

  function getSshArguments(): Fact<string[]> {
    if (isMissing(connection)) return connection;
    if (connection.value !== 'ssh')
      return createMissingFact(`${name} uses the ${connection.value} connection, not ssh`);
    return buildSshArguments(
      {
        ...sshSettings,
        passwordMechanism: getSetting(SETTINGS.passwordMechanism, TEXT, 'ssh_askpass'),
        controlPath: getOptional(SETTINGS.controlPath, TEXT),
        controlPathDirectory: getSetting(SETTINGS.controlPathDirectory, TEXT, '~/.ansible/cp'),
      },
      context,
    );
  }

  const keyFile = sshSettings.privateKeyFile;
  return {
    name,
    origin,
    connection,
    ...sshSettings,
    privateKeyFile:
      keyFile && !isMissing(keyFile)
        ? { ...keyFile, value: toAbsolutePath(expandHome(keyFile.value, context), context) }
        : keyFile,
    retries: getSetting(SETTINGS.retries, INTEGER, 0),
    become: getSetting(SETTINGS.become, BOOLEAN, false),
    becomeUser: getSetting(SETTINGS.becomeUser, TEXT, 'root'),
    becomeMethod: getSetting(SETTINGS.becomeMethod, PLUGIN_NAME, 'sudo'),
    hasBecomePassword: checkSecret(SETTINGS.becomePassword, SETTINGS.askBecomePassword),
    pythonInterpreter: getSetting(SETTINGS.pythonInterpreter, TEXT, 'auto'),
    remoteTmp: getSetting(SETTINGS.remoteTmp, TEXT, '~/.ansible/tmp'),
    pipelining: getSetting(SETTINGS.pipelining, BOOLEAN, false),
    sshExecutable: getSetting(SETTINGS.sshExecutable, TEXT, 'ssh'),
    sshArguments: getSshArguments(),
  };
}
