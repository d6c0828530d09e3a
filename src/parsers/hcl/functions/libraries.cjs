// Evaluation is synchronous, so `import()` cannot defer these. `require` does, in the bundle too.
exports.yaml = () => require('yaml');
exports.re2 = () => require('re2js');
exports.picomatch = () => require('picomatch');
