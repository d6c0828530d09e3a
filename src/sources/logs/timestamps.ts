const TIMESTAMP = String.raw`(20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:?\d\d))`;
/** The prefix of GitHub Actions (also after the job and step of `gh run view`), GitLab, Azure, Jenkins and TF_LOG. */
const LINE_PREFIX = new RegExp(String.raw`^(?:\[|[^\t]{1,200}\t[^\t]{1,200}\t)?${TIMESTAMP}`);
const JSON_FIELD = new RegExp(`"@timestamp":"${TIMESTAMP}`);
/** The length of a timestamp up to its tens of seconds, which is the resolution of the index. */
const KEY_LENGTH = 18;
/** More than a day of continuous output. */
const MAX_ENTRIES = 10_000;

/** Maps line numbers to times. A time without a UTC offset is ignored, because the log can be from another machine. */
export class TimestampIndex {
  private readonly entries: { firstLine: number; lastLine: number; time: number }[] = [];
  private previousKey = '';

  readLine(text: string, line: number): void {
    const timestamp = (text.startsWith('{') ? JSON_FIELD : LINE_PREFIX).exec(text)?.[1];
    if (!timestamp) return;
    const lastEntry = this.entries.at(-1);
    if (lastEntry && timestamp.startsWith(this.previousKey)) lastEntry.lastLine = line;
    else if (this.entries.length < MAX_ENTRIES && !Number.isNaN(Date.parse(timestamp))) {
      this.previousKey = timestamp.slice(0, KEY_LENGTH);
      this.entries.push({ firstLine: line, lastLine: line, time: Date.parse(timestamp) });
    }
  }

  /** Returns the time of `line` in epoch milliseconds, if it has a timestamp or lies between two equal ones. */
  findTime(line: number): number | undefined {
    return this.entries.find(({ firstLine, lastLine }) => firstLine <= line && line <= lastLine)?.time;
  }
}
