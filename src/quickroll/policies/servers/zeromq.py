"""A ZeroMQ request socket that behaves as a WebSocket does: it is one connection, and once lost it stays lost."""

import socket

import zmq
from zmq.utils.monitor import recv_monitor_message

from quickroll.interfaces.errors import CallError
from quickroll.policies.servers.encoding import MAX_REPLY_BYTES, TOO_LARGE

ENDS = zmq.EVENT_CLOSED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED


class ZmqConnection:
    """Its methods raise `TimeoutError` or `ConnectionError`. Only one thread may use it at a time."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        is_ipv6 = ":" in host
        address = f"[{host}]" if is_ipv6 else socket.gethostbyname(host)  # ZeroMQ keeps a wrong name to itself.
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        self._socket.set(zmq.RECONNECT_IVL, -1)  # By itself it would go on with whichever process has the port next.
        for option, value in ((zmq.LINGER, 0), (zmq.IPV6, is_ipv6), (zmq.TCP_KEEPALIVE, 1)):
            self._socket.set(option, value)
        self._events: zmq.Socket[bytes] = self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | ENDS)
        try:
            self._socket.connect(f"tcp://{address}:{port}")
            if not self._events.poll(round(1000 * timeout)):
                raise TimeoutError("no ZeroMQ handshake")
            event = recv_monitor_message(self._events)["event"]
            if event == zmq.EVENT_DISCONNECTED:
                raise ConnectionResetError("it closed the connection before a ZeroMQ handshake")
            if event != zmq.EVENT_HANDSHAKE_SUCCEEDED:
                raise ConnectionRefusedError("nothing listens there")
        except BaseException:
            self.close()
            raise

    def send(self, message: bytes) -> None:
        try:
            self._socket.send(message, zmq.NOBLOCK)
        except zmq.ZMQError:
            raise ConnectionResetError("the connection was closed") from None

    def recv(self, timeout: float) -> bytes:
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._events, zmq.POLLIN)
        ready = dict(poller.poll(round(1000 * timeout)))
        if not ready:
            raise TimeoutError("no reply")
        if self._socket not in ready:
            raise ConnectionResetError("the connection was closed")
        reply, *_ = self._socket.recv_multipart()
        if len(reply) > MAX_REPLY_BYTES:
            raise CallError(TOO_LARGE)
        return bytes(reply)

    def close(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
            self._events.close(0)
            self._socket.close()
