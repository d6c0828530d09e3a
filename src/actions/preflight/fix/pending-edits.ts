import { dirname, resolve } from 'node:path';
import type { PreflightRunRequest } from '../../../model/preflight.ts';
import { type Finding, type Layer, PATH_LAYERS } from '../../../model/report.ts';
import type { TextEdit } from '../../../model/text-edit.ts';
import { withFileOverlay } from '../../../util/file-overlay.ts';
import { InputError } from '../../../util/input-error.ts';
import { resolveRealPath, toRelativePath } from '../../../util/paths.ts';
import { checkPaths, type PathsResult } from '../paths.ts';
import { getConfigurationPath } from './acceptance.ts';
import { EditedFile } from './edited-file.ts';
import { type FileUpdate, findEditRestriction } from './files.ts';

const MAX_ROUNDS = 100;

/** Identifies `finding` and the text of its fix. It has no line numbers, which other edits change. */
function getFixTextKey({ code, target, otherTargets, resource, fix }: Finding): string {
  return JSON.stringify([code, target, otherTargets, resource, fix?.edits?.map(({ replacement }) => replacement)]);
}

function countPathFindings(findings: Finding[]): number {
  return findings.filter(({ layer }) => PATH_LAYERS.includes(layer)).length;
}

/** Edits of the configurations that exist only in memory. */
export class PendingEdits {
  /** The report of the edited text. */
  result: PathsResult;
  readonly fixedFindings: Finding[] = [];
  readonly #request: PreflightRunRequest;
  readonly #originals: Map<string, Buffer>;
  /** Keyed by real path, so that the roots that share a file share its edits. */
  #files = new Map<string, EditedFile>();
  #shouldTestIndependence = true;

  /** `originals` contains the files from which `result` was evaluated. */
  constructor(request: PreflightRunRequest, originals: Map<string, Buffer>, result: PathsResult) {
    this.#request = request;
    this.#originals = originals;
    this.result = result;
  }

  #getFile(realPath: string): EditedFile {
    return this.#files.getOrInsertComputed(realPath, () => new EditedFile(String(this.#originals.get(realPath))));
  }

  #listResolvedEdits({ fix }: Finding): TextEdit[] {
    const { baseDirectory } = this.result;
    return (fix?.edits ?? []).map((edit) => ({ ...edit, file: resolveRealPath(resolve(baseDirectory, edit.file)) }));
  }

  /** Returns why the fix of `finding` cannot be applied, or `undefined` if it can. */
  findSkipReason(finding: Finding): string | undefined {
    if (finding.byDesign) return 'the instance is private by design';
    const edits = this.#listResolvedEdits(finding);
    if (edits.length === 0) return 'its fix has no text edit';
    for (const edit of edits) {
      const restriction =
        findEditRestriction(edit.file, this.#originals.get(edit.file), this.#request) ??
        (this.#getFile(edit.file).canApply(edit) ? undefined : 'does not contain the expected lines');
      if (restriction) return `${toRelativePath('.', edit.file)} ${restriction}`;
    }
    return undefined;
  }

  /** Selects fixes of `findings` that edit different lines, with one of `exclusiveLayers` per configuration and module. */
  #selectDisjointFindings(findings: Finding[], exclusiveLayers: Layer[]): Finding[] {
    const usedKeys = new Set<string>();
    return findings.filter((finding) => {
      const edits = this.#listResolvedEdits(finding);
      const keys = edits.flatMap(({ file, startLine, endLine }) =>
        Array.from(
          { length: Math.max(endLine - startLine, 0) + 1 },
          (_, offset) => `line ${file}:${startLine + offset}`,
        ),
      );
      // Two such fixes can choose the same resource name or rule number, and one can make the other redundant.
      if (exclusiveLayers.includes(finding.layer)) {
        keys.push(`configuration ${getConfigurationPath(this.result.report, finding)}`);
        keys.push(...edits.map(({ file }) => `module ${dirname(file)}`));
      }
      if (keys.some((key) => usedKeys.has(key)) || this.findSkipReason(finding)) return false;
      for (const key of keys) usedKeys.add(key);
      return true;
    });
  }

  /**
   * Returns the `findings` that no fix of another changes or removes. For each of the `bitCount` bits of an index, the
   * findings are split by that bit and each half is applied alone, so that every pair is separated at least once.
   */
  async #listUnaffectedFindings(findings: Finding[], bitCount: number): Promise<Finding[]> {
    const unaffectedFindings = new Set(findings);
    for (let trialIndex = 0; trialIndex < 2 * bitCount; trialIndex++) {
      const isApplied = (index: number): boolean => ((index >> (trialIndex >> 1)) & 1) === trialIndex % 2;
      const trial = new PendingEdits(this.#request, this.#originals, this.result);
      trial.#files = new Map([...this.#files].map(([path, file]) => [path, file.clone()]));
      try {
        await trial.#applyAndEvaluate(findings.filter((_, index) => isApplied(index)));
      } catch (error) {
        // Two fixes declare the same resource.
        if (error instanceof InputError) return [];
        throw error;
      }
      const remainingKeys = new Set(trial.result.report.findings.map(getFixTextKey));
      for (const [index, finding] of findings.entries())
        if (!isApplied(index) && !remainingKeys.has(getFixTextKey(finding))) unaffectedFindings.delete(finding);
    }
    return [...unaffectedFindings];
  }

  /** Selects fixes of `findings` that do not affect each other. The next round recomputes the others. */
  async #selectIndependentFindings(findings: Finding[]): Promise<Finding[]> {
    const selectedFindings = this.#selectDisjointFindings(findings, PATH_LAYERS);
    if (!this.#shouldTestIndependence || selectedFindings.length === 0) return selectedFindings;
    // One evaluation per network fix is quadratic, so many fixes are tested together, if that takes fewer evaluations.
    const candidates = this.#selectDisjointFindings(findings, []);
    const bitCount = Math.ceil(Math.log2(candidates.length));
    const breakEvenCount = countPathFindings(selectedFindings) * (2 * bitCount + 1);
    if (breakEvenCount === 0 || countPathFindings(candidates) <= breakEvenCount) return selectedFindings;
    const unaffectedFindings = await this.#listUnaffectedFindings(candidates, bitCount);
    this.#shouldTestIndependence = countPathFindings(unaffectedFindings) > breakEvenCount;
    return unaffectedFindings.length > selectedFindings.length ? unaffectedFindings : selectedFindings;
  }

  async #applyAndEvaluate(findings: Finding[]): Promise<void> {
    const edits = findings.flatMap((finding) => this.#listResolvedEdits(finding));
    for (const [path, fileEdits] of Map.groupBy(edits, ({ file }) => file)) this.#getFile(path).applyEdits(fileEdits);
    const edited = new Map(this.listUpdates().map(({ path, edited: bytes }) => [path, bytes]));
    this.result = await withFileOverlay({ originals: this.#originals, edited }, () => checkPaths(this.#request));
  }

  /** Applies the fixes of the findings that satisfy `shouldFix` and evaluates again, until no new fix appears. */
  async applyFixes(shouldFix: (finding: Finding) => boolean): Promise<void> {
    // A fix that recurs had no effect, or another fix reverted it.
    const appliedKeys = new Set<string>();
    const getFixKey = ({ code, target, location, fix }: Finding): string =>
      JSON.stringify([code, target, location, fix?.edits?.map(({ file, replacement }) => [file, replacement])]);
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const findings = await this.#selectIndependentFindings(
        this.result.report.findings.filter((finding) => shouldFix(finding) && !appliedKeys.has(getFixKey(finding))),
      );
      if (findings.length === 0) return;
      for (const finding of findings) appliedKeys.add(getFixKey(finding));
      this.fixedFindings.push(...findings);
      await this.#applyAndEvaluate(findings);
    }
  }

  listUpdates(): FileUpdate[] {
    return [...this.#files].flatMap(([path, file]) => {
      const [original, edited] = [this.#originals.get(path), Buffer.from(file.getText())];
      return original && !original.equals(edited) ? [{ path, original, edited }] : [];
    });
  }

  /** Lists the edits of all rounds, with the original line numbers and files relative to the working directory. */
  listNetEdits(): TextEdit[] {
    return [...this.#files].flatMap(([path, file]) => file.listNetEdits(toRelativePath('.', path)));
  }
}
