"""Where a forward-mode tunnel may not lead, as it starts from the proxy's own place in the network."""

from ipaddress import IPv6Network, ip_address

from chaosdyn.proxy.origin import is_loopback

# With the link-local ranges, this is where EC2, ECS and EKS hand a machine its credentials.
_AWS_LOCAL_SERVICES = IPv6Network("fd00:ec2::/32")


def is_off_limits(server: str, client: str) -> bool:
    """Both are the addresses of connected sockets, so no name or spelling can disguise them."""
    address = ip_address(server)
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_link_local or address in _AWS_LOCAL_SERVICES:
        return True
    return address.is_loopback and not is_loopback(client)
