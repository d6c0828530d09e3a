/** Long enough for the AWS API calls and for one connection to time out. */
export const DEFAULT_TIMEOUT_MS = 20_000;
/** The default connection timeout of Terraform's provisioners. */
export const DEFAULT_WAIT_TIMEOUT_MS = 300_000;
/** Long enough to list every Region of several accounts and log in to each instance. */
export const DEFAULT_SCAN_TIMEOUT_MS = 600_000;
/** Terraform creates rules, routes and Elastic IPs within seconds of the instance. */
export const DEFAULT_GRACE_PERIOD_MS = 30_000;

export const SSH_PORT = 22;
