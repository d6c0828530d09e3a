export const PASSWORD = 'tulip-marmalade';

/** Returns the HCL of an instance whose provisioner connects to the expression `host` with a password. */
export function buildPasswordInstance(host: string) {
  return `resource "aws_instance" "web" {
  ami                    = "ami-0123456789abcdef0"
  instance_type          = "t3.micro"
  subnet_id              = aws_subnet.front.id
  vpc_security_group_ids = [aws_security_group.ssh.id]
  connection {
    user     = "ubuntu"
    host     = ${host}
    password = "${PASSWORD}"
  }
  provisioner "remote-exec" {
    inline = ["true"]
  }
}
`;
}
