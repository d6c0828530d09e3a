import { vi } from 'vitest';

// Test files that share a worker each evaluate the source again, so that module state, such as the login denials by
// host and port, does not reach the next file. Packages stay loaded.
vi.resetModules();
