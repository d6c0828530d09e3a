import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const PACKAGE_DIRECTORY = /^.*node_modules[/\\](@[^/\\]+[/\\])?[^/\\]+/;
const LICENSE_FILE = /^(licen[cs]e|copying|notice)/i;
const SEPARATOR = '='.repeat(80);

interface BundledPackage {
  title: string;
  license?: string;
  author?: string;
  /** Empty if the package was published without a license file. */
  licenseText: string;
}

function readText(...pathSegments: string[]): string {
  return readFileSync(join(...pathSegments), 'utf8').trim();
}

function readPackage(directory: string): BundledPackage {
  const manifest = JSON.parse(readText(directory, 'package.json'));
  const licenseFiles = readdirSync(directory).filter((name) => LICENSE_FILE.test(name));
  return {
    title: `${manifest.name} ${manifest.version}`,
    license: manifest.license ?? manifest.licenses?.map(({ type }: { type: string }) => type).join(' OR '),
    author: manifest.author?.name ?? manifest.author,
    licenseText: licenseFiles.map((name) => readText(directory, name)).join('\n\n'),
  };
}

/** Builds the license text of a package that has no license file, taking the terms from ours or from `packages`. */
function buildStandardText({ title, license, author }: BundledPackage, packages: BundledPackage[]): string {
  const termsByLicense: Record<string, string | undefined> = {
    MIT: /Permission is hereby granted.*/s.exec(readText('LICENSE'))?.[0],
    'Apache-2.0': packages
      .map(({ licenseText }) => /Apache License.*END OF TERMS AND CONDITIONS/s.exec(licenseText)?.[0])
      .find(Boolean),
  };
  const terms = license && termsByLicense[license];
  if (!terms || !author) throw new Error(`${title} is bundled, but has no license text to ship`);
  return `Copyright (c) ${author}\n\n${terms}`;
}

/** Formats the licenses of the packages that contain `paths`. Packages with the same text share one copy of it. */
export function formatLicenses(paths: string[]): string {
  const directories = new Set(paths.flatMap((path) => PACKAGE_DIRECTORY.exec(path)?.[0] ?? []));
  const packages = [...directories].sort().map(readPackage);
  const packagesByText = Map.groupBy(
    packages,
    (bundled) => bundled.licenseText || buildStandardText(bundled, packages),
  );
  const sections = [...packagesByText].map(([text, group]) => {
    const titles = new Set(group.map(({ title, license = 'see below' }) => `${title} (${license})`));
    return [SEPARATOR, ...titles, SEPARATOR, '', text, ''].join('\n');
  });
  return ['sshwhy bundles these packages, under their own licenses.\n', ...sections].join('\n');
}
