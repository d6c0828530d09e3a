/** Reads the integers and length-prefixed strings of RFC 4251. Throws when the data ends early. */
export class WireReader {
  private remaining: Buffer;

  constructor(data: Buffer) {
    this.remaining = data;
  }

  get isAtEnd(): boolean {
    return this.remaining.length === 0;
  }

  readBytes(length: number): Buffer {
    if (length > this.remaining.length)
      throw new RangeError(`cannot read ${length} bytes: only ${this.remaining.length} remain`);
    const bytes = this.remaining.subarray(0, length);
    this.remaining = this.remaining.subarray(length);
    return bytes;
  }

  readUint32(): number {
    return this.readBytes(4).readUInt32BE();
  }

  readString(): Buffer {
    return this.readBytes(this.readUint32());
  }
}

export function encodeWireUint32(value: number): Buffer {
  const encoded = Buffer.alloc(4);
  encoded.writeUInt32BE(value);
  return encoded;
}

export function encodeWireStrings(...values: (Buffer | string)[]): Buffer {
  return Buffer.concat(values.flatMap((value) => [encodeWireUint32(Buffer.byteLength(value)), Buffer.from(value)]));
}

/** Reads the key type at the start of a public key `blob`, such as `ssh-ed25519`. */
export function readBlobKeyType(blob: Buffer): string {
  return new WireReader(blob).readString().toString();
}

export const CERTIFICATE_SUFFIX = '-cert-v01@openssh.com';

/** Checks whether `name`, a key type or algorithm, denotes a certificate. */
export function isCertificate(name: string): boolean {
  // The ML-DSA types of OpenSSH 10.6 and later have the short suffix.
  return name.endsWith(CERTIFICATE_SUFFIX) || name.endsWith('-cert');
}

/** Returns the modulus size in bits of the RSA key in `blob`, or `undefined` for any other key type. */
export function readRsaModulusBits(blob: Buffer): number | undefined {
  const reader = new WireReader(blob);
  if (reader.readString().toString() !== 'ssh-rsa') return undefined;
  const [_exponent, modulus] = [reader.readString(), reader.readString()];
  return BigInt(`0x0${modulus.toString('hex')}`).toString(2).length;
}
