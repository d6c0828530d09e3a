import { connect } from 'node:net';
import { addAbortSignal } from 'node:stream';
import { checkKeyTypeSupport, type KeyMaterial, type SignFunction } from '../../../parsers/ssh-keys/material.ts';
import { encodeWireStrings, encodeWireUint32, readBlobKeyType, WireReader } from '../../../parsers/ssh-keys/wire.ts';
import { createIdleTimeout } from '../../../util/idle-timeout.ts';

// ssh2's agent client is not used: it hides hardware keys and certificates, and cannot be canceled.

/** A running agent lists its keys immediately, even when forwarded; a stale forwarded agent never responds. */
const LIST_TIMEOUT_MS = 1500;
/** OpenSSH's own limit on a message from the agent. */
const MAX_REPLY_BYTES = 256 * 1024;
const LIST_REQUEST = 11;
const SIGN_REQUEST = 13;
const SIGN_FLAGS: Record<string, number> = { sha256: 2, sha512: 4 };

interface AgentKey {
  comment: string;
  material: KeyMaterial;
}

/**
 * Lists the agent's keys, or returns `undefined` if nothing listens on `socketPath`. As in OpenSSH, an unresponsive
 * agent has no keys.
 */
export async function listAgentKeys(socketPath: string): Promise<AgentKey[] | undefined> {
  try {
    const reply = await sendAgentRequest(socketPath, LIST_REQUEST, Buffer.alloc(0), createIdleTimeout(LIST_TIMEOUT_MS));
    const keys: AgentKey[] = [];
    for (let remainingCount = reply.readUint32(); remainingCount > 0; remainingCount--) {
      const blob = reply.readString();
      const problem = checkKeyTypeSupport(readBlobKeyType(blob));
      const material = problem ? { blob, problem } : { blob, sign: createAgentSigner(socketPath, blob) };
      keys.push({ comment: reply.readString().toString(), material });
    }
    return keys;
  } catch (error) {
    return (error as NodeJS.ErrnoException).syscall === 'connect' ? undefined : [];
  }
}

function createAgentSigner(socketPath: string, blob: Buffer): SignFunction {
  return async (data, hash, signal) => {
    const request = Buffer.concat([encodeWireStrings(blob, data), encodeWireUint32(SIGN_FLAGS[hash ?? ''] ?? 0)]);
    const signature = new WireReader((await sendAgentRequest(socketPath, SIGN_REQUEST, request, signal)).readString());
    signature.readString(); // The algorithm's name, which ssh2 puts back.
    return signature.readString();
  };
}

async function sendAgentRequest(
  socketPath: string,
  type: number,
  body: Buffer,
  signal: AbortSignal,
): Promise<WireReader> {
  const socket = addAbortSignal(signal, connect({ path: socketPath }));
  socket.write(encodeWireStrings(Buffer.concat([Buffer.of(type), body])));
  let receivedBytes = Buffer.alloc(0);
  for await (const chunk of socket) {
    receivedBytes = Buffer.concat([receivedBytes, chunk]);
    if (receivedBytes.length > MAX_REPLY_BYTES) break;
    if (receivedBytes.length < 4 || receivedBytes.length < 4 + receivedBytes.readUInt32BE()) continue;
    const reply = new WireReader(new WireReader(receivedBytes).readString());
    // A successful response has the request's type plus one; any other type is a failure.
    if (reply.readBytes(1)[0] === type + 1) return reply;
    break;
  }
  throw new Error('the agent refused the request');
}
