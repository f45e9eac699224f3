"""A real SMTP server on loopback that keeps what it is sent."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.processes import free_port


class MailServer:
    """`refuse` maps an address to its reply; `on_data(message)` may return a reply of its own."""

    def __init__(self, port=None, **options):
        self.port = port or free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages = []
        self.refuse = {}
        self.on_data = lambda message: None
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="mail.test", ready_timeout=60, **options
        )
        self._controller.start()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refuse:
            envelope.rcpt_tos.append(address)
        return self.refuse.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        message.recipients = envelope.rcpt_tos
        if reply := self.on_data(message):
            return reply
        self.messages.append(message)
        return "250 OK"

    def to(self, address):
        return [message for message in self.messages if address in message.recipients]

    def stop(self):
        self._controller.stop()


def body(message, subtype="plain"):
    return message.get_body([subtype]).get_content().replace("\r\n", "\n")
