const MODULE_PATH = /^(module\.[^.[]+(\[("([^"\\]|\\.)*"|\d+)\])?\.)*/;

/** Returns `address` relative to the module that declares it. */
export function stripModulePath(address: string): string {
  return address.replace(MODULE_PATH, '');
}

/** Returns the module path of `address`, such as `module.app["a"].`, or an empty string in the root module. */
export function getModulePrefix(address: string): string {
  return MODULE_PATH.exec(address)?.[0] ?? '';
}

/**
 * Returns the `depends_on` entry with which `dependentAddress` can wait for `address`, or `undefined` if `address` is
 * outside its module.
 */
export function toDependsOnReference(dependentAddress: string, address: string): string | undefined {
  const modulePrefix = getModulePrefix(dependentAddress);
  return address.startsWith(modulePrefix) ? /^[^.]+\.[^.[]+/.exec(address.slice(modulePrefix.length))?.[0] : undefined;
}
