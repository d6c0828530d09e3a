// Sample contents of cloud-init's log and status files.
export const SECRET = 'correct-horse-9';

export const SCRIPT_ERROR = "('scripts-user', RuntimeError('Runparts: 1 failures (part-001) in 1 attempted commands'))";

export const FAILED_OUTPUT_LINES = [
  "Cloud-init v. 24.4 running 'modules:final' at Sat, 02 Jan 2027 10:00:09 +0000. Up 9.10 seconds.",
  `+ mysql -u root -p${SECRET}`,
  '/var/lib/cloud/instance/scripts/part-001: line 4: yum: command not found',
  `the password is ${SECRET}`,
  '2027-01-02 10:00:10,101 - cc_scripts_user.py[WARNING]: Failed to run module scripts_user (scripts in /var/lib/cloud/instance/scripts)',
  'Cloud-init v. 24.4 finished at Sat, 02 Jan 2027 10:00:10 +0000. Datasource DataSourceEc2Local.  Up 10.20 seconds',
];

export const MODULE_START_LINE =
  '2027-01-02 10:00:09,300 - handlers.py[DEBUG]: start: modules-final/config-package-update-upgrade-install: running config-package-update-upgrade-install with frequency once-per-instance';

export function buildStatusJson(finalStageOverrides: object = {}, stage: string | null = null) {
  const finishedStage = { errors: [], start: 1, finished: 2 };
  const v1 = {
    datasource: 'DataSourceEc2Local',
    init: finishedStage,
    'modules-final': { ...finishedStage, ...finalStageOverrides },
    stage,
  };
  return JSON.stringify({ v1 }, null, 1);
}
