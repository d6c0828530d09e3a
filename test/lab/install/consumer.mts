import { diagnose, InputError, preflight, type Report } from 'sshwhy';

const preflightReport: Report = await preflight({ offline: true });
console.log(preflightReport.verdict, preflightReport.findings[0]?.code);

const liveReport = await diagnose({ target: 'nobody@127.0.0.1', port: 9, sshConfig: 'none' });
console.log(liveReport.verdict, liveReport.targets[0]?.symptom);

// @ts-expect-error A port is a number. This line fails to compile if the types have decayed to `any`.
const rejection = await diagnose({ target: '127.0.0.1', port: 'ssh' }).catch((error: unknown) => error);
console.log(rejection instanceof InputError);
