import type { SourceLocation } from '../../../model/network.ts';
import { formatCommandLine } from '../index.ts';
import type { ProvisionerSession } from './execute.ts';
import { canUserDataContain, type ProvisionedHost } from './provisioned-host.ts';

const CLOUD_INIT_WAIT = /cloud-init\s+status.*\s-(w|-wait)|boot-finished|cloud-final|result\.json|is-system-running/;
const DOCKER_INSTALL =
  /^(?!echo|printf)\S+ (.* )?install (.* )?docker(\.io|-ce)?( |$)|^(curl|wget) .*\bget\.docker\.com/;
/** Each may move Docker's bridge to another CIDR block. */
const DOCKER_NETWORK_SETTINGS = ['daemon.json', '--bip', 'default-address-pool'];

/** Checks whether a script of `session` may wait for cloud-init to finish. */
export function mayAwaitCloudInit({ runs }: ProvisionerSession): boolean {
  return runs.some(({ script }) => CLOUD_INIT_WAIT.test(script.source.text));
}

/** Finds the installation of Docker on `host`, unless user data or a provisioner may configure its bridge. */
export function findDefaultDockerInstall(
  sessions: ProvisionerSession[],
  host: ProvisionedHost,
): SourceLocation | undefined {
  const { bootInstall } = host;
  const location = bootInstall?.packages.some((name) => name.startsWith('docker'))
    ? bootInstall.location
    : sessions.at(-1)?.hostState.history.find(({ command }) => DOCKER_INSTALL.test(formatCommandLine(command)))?.command
        .location;
  if (!location) return undefined;
  const texts = sessions.flatMap(({ step: { action }, runs }) =>
    action.kind === 'upload' ? (action.destination?.path ?? []) : runs.map(({ script }) => script.source.text),
  );
  const mayBeConfigured = DOCKER_NETWORK_SETTINGS.some(
    (setting) => canUserDataContain(host, setting) || texts.some((text) => text.includes(setting)),
  );
  return mayBeConfigured ? undefined : location;
}
