import { type MigrationStep, renameKeys } from './migration-steps.ts';

const INSTANCE = 'network.instances.items.*';
const USER_DATA = `${INSTANCE}.userData`;

/** Renames keys of format version 1. Children come before their parents, so each path uses the old names. */
export const VERSION_2_KEY_RENAMES: MigrationStep[] = [
  renameKeys(`${USER_DATA}.commands.**`, { certain: 'isCertain', fatal: 'isFatal', what: 'label' }),
  renameKeys(`${USER_DATA}.commands.dialect.bash|dash[]`, { mend: 'manualFix', byVersion: 'isVersionDependent' }),
  renameKeys(`${USER_DATA}.commands.downloads[]`, {
    repository: 'usesPackageRepository',
    aws: 'isAwsService',
    optional: 'isOptional',
  }),
  renameKeys(`${USER_DATA}.commands.firewall[]`, { first: 'isPrepended', unread: 'isUnparsed' }),
  renameKeys(`${USER_DATA}.commands.prompts[]`, { asksOnStockImage: 'promptsOnStockImage' }),
  renameKeys(`${USER_DATA}.commands.reboots[]`, { isLater: 'isDeferred' }),
  renameKeys(`${USER_DATA}.commands.sshd[]`, { early: 'isBeforeFirstStart', socket: 'isSocketUnit' }),
  renameKeys(`${USER_DATA}.commands`, { dialect: 'dialectIssues', installs: 'installedPackages' }),
  renameKeys(`${USER_DATA}.faults|faultsBefore20[]`, {
    lenient: 'isToleratedByAmazonLinux2',
    looksLike: 'detectedFormat',
    found: 'actual',
    late: 'headerLocation',
    boothook: 'isBoothook',
    ignored: 'isIgnored',
    bytes: 'byteCount',
    by: 'replacedBy',
    within: 'scope',
    lost: 'isLost',
    failsAt: 'errorLocation',
    near: 'suggestion',
    breaks: 'isFatal',
  }),
  renameKeys(`${USER_DATA}.logins.**.bad[]`, { fault: 'issue', meant: 'intendedFingerprint' }),
  renameKeys(`${USER_DATA}.logins.**.keys|sharedKeys`, { open: 'isPartial', bad: 'invalidKeys' }),
  // The keys of `users[]` and `defaultUser`.
  renameKeys(`${USER_DATA}.logins.**`, {
    ownGroup: 'hasUserGroup',
    noShell: 'nologinLocation',
    lacksSudo: 'isSudoMissing',
    redirect: 'redirectLocation',
    rejected: 'rejectionReason',
  }),
  renameKeys(`${USER_DATA}.logins.lost[]`, {
    passwordLogins: 'allowsPasswordLogin',
    lenient: 'isToleratedByAmazonLinux2',
  }),
  renameKeys(`${USER_DATA}.logins.passwords[]`, { expired: 'isExpired' }),
  renameKeys(`${USER_DATA}.logins`, {
    unreadable: 'parseError',
    refusesKeyPair: 'keyPairDisabledLocation',
    rootEnabled: 'isRootEnabled',
    passwordLogins: 'allowsPasswordLogin',
    lost: 'discardedLogins',
    partial: 'isPartial',
  }),
  renameKeys(`${USER_DATA}.parts[]`, { dropped: 'isDiscarded' }),
  renameKeys(USER_DATA, {
    foreign: 'otherConsumer',
    faults: 'issues',
    faultsBefore20: 'legacyIssues',
    work: 'plannedActions',
    unread: 'unreadReason',
  }),

  renameKeys(`${INSTANCE}.console.authorizedKeys[]`, { complete: 'isComplete' }),
  renameKeys(`${INSTANCE}.console.cloudInit`, { finished: 'isFinished' }),
  renameKeys(`${INSTANCE}.console.faults[]`, { fromFstab: 'isFromFstab', kills: 'killCount' }),
  renameKeys(`${INSTANCE}.console`, { hostKeysComplete: 'hasCompleteHostKeys', faults: 'issues', stale: 'isStale' }),
  renameKeys(`${INSTANCE}.keyPair.generated`, { exported: 'isExported' }),
  renameKeys(`${INSTANCE}.keyPair`, { generated: 'generatedKey', imported: 'importedKey' }),
  renameKeys(`${INSTANCE}.launch`, { fresh: 'isNew' }),
  renameKeys(`${INSTANCE}.systemsManager`, { ping: 'pingStatus' }),
  renameKeys(INSTANCE, { windows: 'isWindows', hasProfile: 'hasInstanceProfile' }),

  renameKeys('network.connectEndpoints.items.*', { ipv6Only: 'isIpv6Only' }),
  renameKeys('network.connectEndpoints|interfaces.items.*', { groupIds: 'securityGroupIds' }),
  renameKeys('network.interfaces.items.*.addresses[]', { primary: 'isPrimary' }),
  renameKeys('network.interfaces|natGateways.items.**.public', { elastic: 'isElastic' }),
  renameKeys('network.subnets|natGateways.items.**.publicAccessBlock', { managedByPolicy: 'isManagedByPolicy' }),
  renameKeys('network.routeTables|transitRouteTables.items.*.routes[]', { propagated: 'isPropagated' }),
  renameKeys('network.securityGroups.items.*.ingress|egress[]', { atMost: 'possiblePeer' }),
  renameKeys('network.transitAttachments|transitGateways.items.*', {
    groupReferences: 'supportsSecurityGroupReferences',
    announcesIpv6: 'propagatesIpv6',
  }),
  renameKeys('network.*', { gap: 'missingReason' }),
  // A missing fact can name the resource that it belongs to.
  renameKeys('network.*.items.*.**', { holder: 'owner' }),

  renameKeys('targets[].keys[].generated', { exported: 'isExported' }),
  renameKeys('targets[].keys[]', { passedOver: 'isSkipped', generated: 'generatedKey' }),
  renameKeys('targets[].localRoute', { direct: 'isOnLink' }),
  renameKeys('targets[].login.privateKey', { fault: 'issue' }),
  renameKeys('targets[].login', {
    certificate: 'hasCertificate',
    ownPair: 'matchingKeyPair',
    preparedBy: 'earlierProvisioner',
  }),
  renameKeys('targets[].otherClient', { missesAgent: 'agentMismatch' }),
  renameKeys('targets[].scope', { askedRegion: 'requestedRegion' }),
  renameKeys('targets[]', {
    sourceElsewhere: 'isSourceRemote',
    unreadConfig: 'unreadSshConfig',
    configuredAs: 'sshConfigHost',
    goals: 'waitConditions',
    way: 'tunnelType',
  }),

  renameKeys('fleet.regions[]', { gaps: 'missingReasons' }),
  renameKeys('fleet.unread[]', { place: 'scopeLabel' }),
  renameKeys('fleet', { unread: 'skippedScopes' }),
];
