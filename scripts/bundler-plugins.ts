import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { basename } from 'node:path';
import type { Plugin } from 'rolldown';
import { formatLicenses } from './licenses.ts';

/**
 * Replaces the `debug` package with a no-op. Pipelines set DEBUG=* for other programs, and a bundled library would
 * then log URLs with their passwords.
 */
export function disableDebugLog(): Plugin {
  return {
    name: 'disable-debug-log',
    resolveId: { filter: { id: /^debug$/ }, handler: () => '\0debug' },
    load: { filter: { id: /^\0debug$/ }, handler: () => 'export default () => () => {};' },
  };
}

/**
 * Replaces the computed keys in the AWS SDK's schema files with literals. An object with a computed key is not
 * tree-shaken, so all of EC2's 3,500 schemas would be bundled.
 */
export function inlineSchemaKeys(): Plugin {
  return {
    name: 'inline-schema-keys',
    transform: {
      filter: { id: /@aws-sdk[\\/].*[\\/]schemas_0\.js$/ },
      handler(code) {
        const constants = code.matchAll(/^const (_\w+) = ("[^"]*");$/gm);
        const literals = new Map(constants.map(([, name, literal]) => [name, literal]));
        return code.replace(/\[(_\w+)\]:/g, (key, name) => (literals.has(name) ? `${literals.get(name)}:` : key));
      },
    },
  };
}

/**
 * Makes `require(name)` load the entry point of that name when it is called, for each of `packageNames`. By default a
 * required package is bundled into its caller's chunk.
 */
export function splitRequiredPackages(packageNames: string[]): Plugin {
  return {
    name: 'split-required-packages',
    resolveId: {
      filter: { id: packageNames.map((name) => new RegExp(`^${RegExp.escape(name)}$`)) },
      handler: (name, _importer, { kind }) => (kind === 'require-call' ? { id: `./${name}.js`, external: true } : null),
    },
  };
}

/** Copies the files at `paths` into the output directory. */
export function copyAssets(paths: string[]): Plugin {
  return {
    name: 'copy-assets',
    generateBundle() {
      for (const path of paths) this.emitFile({ type: 'asset', fileName: basename(path), source: readFileSync(path) });
    },
  };
}

/** Writes the licenses of every bundled package, and of the packages that contain `assetPaths`. */
export function writeLicenses(assetPaths: string[]): Plugin {
  return {
    name: 'write-licenses',
    generateBundle(_options, bundle) {
      const modulePaths = Object.values(bundle).flatMap((file) => (file.type === 'chunk' ? file.moduleIds : []));
      const source = formatLicenses([...modulePaths, ...assetPaths]);
      this.emitFile({ type: 'asset', fileName: 'THIRD-PARTY-LICENSES.txt', source });
    },
  };
}

/**
 * Replaces each import of a built-in module with `process.getBuiltinModule`. An import reads every lazy export
 * of the module: that of `node:http`, for example, loads all of undici for its `WebSocket`.
 */
export function loadBuiltinsLazily(): Plugin {
  return {
    name: 'load-builtins-lazily',
    renderChunk: (code) =>
      code
        .replace(/\bimport\("(node:[\w/]+)"\)/g, (_, specifier: string) => {
          const exports = `globalThis.process.getBuiltinModule("${specifier}")`;
          return `Promise.resolve({ __proto__: ${exports}, default: ${exports} })`;
        })
        .replace(
          /^import (?:(?:\* as )?([\w$]+),? )?(?:\{([^}]*)\} )?(?:from )?"([\w:/]+)";$/gm,
          (statement, moduleName: string | undefined, namedImports: string | undefined, specifier: string) => {
            if (!isBuiltin(specifier)) return statement;
            const bindings = [moduleName, namedImports && `{${namedImports.replaceAll(' as ', ': ')}}`];
            return bindings
              .map((binding) =>
                binding ? `var ${binding} = globalThis.process.getBuiltinModule("${specifier}");` : '',
              )
              .join('');
          },
        ),
  };
}
