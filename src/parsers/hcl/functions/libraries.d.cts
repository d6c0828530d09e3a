export type { Matcher, RE2JS } from 're2js';
export function yaml(): typeof import('yaml');
export function re2(): typeof import('re2js');
export function picomatch(): typeof import('picomatch');
