import { readFileSync } from 'node:fs';

/** Matches a marker that every test secret contains, so that a partial leak is detected too. */
export const SECRET_MARKER = /zq\w*vx/i;
export const NETWORK_HCL = readFileSync('fixtures/preflight/base/network.tf', 'utf8');

export const findLeaks = (lines: string[]) => lines.flatMap((line) => line.match(/.{0,60}zq\w*vx.{0,30}/i) ?? []);

export const buildMinimalInstance = (body: string, name = 'web') => `resource "aws_instance" "${name}" {
  ami = data.aws_ami.ubuntu.id
  subnet_id = aws_subnet.front.id
  vpc_security_group_ids = [aws_security_group.ssh.id]
  ${body}
}
`;
