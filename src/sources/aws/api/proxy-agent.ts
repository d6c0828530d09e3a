import { type ClientRequest, request as requestHttp } from 'node:http';
import { Agent, type RequestOptions, request as requestHttps } from 'node:https';
import { isIP, isIPv6 } from 'node:net';
import { unescape as decodePercent } from 'node:querystring';
import type { Duplex } from 'node:stream';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import { lookUpHost } from '../../../util/dns-lookup.ts';
import { createDuplex } from '../../../util/duplex.ts';

/**
 * Tunnels HTTPS through a proxy with CONNECT. Node's `proxyEnv` option does not suffice: its connection to the proxy
 * ignores `ca` and `lookup`, and `destroy` leaves an unanswered CONNECT open, which keeps the process alive.
 */
export class ProxyAgent extends Agent {
  readonly #proxy: URL;
  readonly #pendingRequests = new Set<ClientRequest>();

  /** `ca` verifies the server, and also the proxy if its URL is https. */
  constructor(proxy: URL, ca: Buffer | undefined) {
    super({ ca, keepAlive: true });
    this.#proxy = proxy;
  }

  override createConnection(
    options: RequestOptions,
    callback?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    const { protocol, hostname, port, username, password } = this.#proxy;
    const authority = `${isIPv6(options.host ?? '') ? `[${options.host}]` : options.host}:${options.port}`;
    // Unlike decodeURIComponent, this keeps a "%" that starts no escape, as the AWS CLI does.
    const userInfo = Buffer.from(decodePercent(`${username}:${password}`)).toString('base64');
    const host = hostname.replace(/^\[|\]$/g, '');
    const request = (protocol === 'https:' ? requestHttps : requestHttp)({
      method: 'CONNECT',
      host,
      port,
      path: authority,
      headers: { host: authority, connection: 'keep-alive' },
      // The default is the Host header, which names the server.
      servername: isIP(host) ? '' : host,
      ca: this.options.ca,
      lookup: lookUpHost,
      agent: false,
    });
    // Set the header separately, because NODE_DEBUG prints the request options.
    if (username || password) request.setHeader('proxy-authorization', `Basic ${userInfo}`);
    this.#pendingRequests.add(request);
    const settleRequest = (error: Error | null, socket?: Duplex): void => {
      if (this.#pendingRequests.delete(request)) callback?.(error, socket as Duplex);
    };
    request.on('error', settleRequest);
    request.on('connect', ({ statusCode }, socket) => {
      if (statusCode === 200) {
        // Node 26 fails with "socket hang up" if a new socket has unread bytes in the kernel, such as a fast server's TLS
        // handshake. Wrapping the socket in a plain stream hides its file descriptor from that check.
        const stream = createDuplex(socket, socket);
        return settleRequest(null, connectTls({ ...(options as ConnectionOptions), socket: stream }));
      }
      socket.destroy();
      // The proxy's reason phrase and body are left out, because they can quote the credentials.
      settleRequest(new Error(`the proxy returned HTTP ${statusCode}`));
    });
    request.end();
  }

  /** Ends the CONNECT requests that have no response yet. Established tunnels stay open. */
  abortPendingRequests(): void {
    for (const request of this.#pendingRequests) request.destroy();
  }

  override destroy(): void {
    this.abortPendingRequests();
    super.destroy();
  }
}
