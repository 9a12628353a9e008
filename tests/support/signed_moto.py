"""The stand-in for AWS: moto behind TLS on loopback, checking signatures and IAM policies."""

import json
import os
import ssl
import sys
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path

import boto3
from botocore.config import Config

from tests.support.certificates import loopback_certificate
from tests.support.processes import free_port, running
from tests.support.proxy import serving

ACCOUNT = "123456789012"


class SignedMoto:
    """`db` goes straight to it, as an administrator."""

    def __init__(self, url, certificate, log):
        self.url, self.certificate, self._log = url, certificate, log
        self._session = boto3.Session()
        self._iam = self.client("iam")
        self.db = self.client(credentials=self.user("*"))

    def client(self, service="dynamodb", credentials=None, url=None, verify=None, **config):
        """`credentials` are environment variables, as `user` returns them."""
        return self._session.client(
            service,
            endpoint_url=url or self.url,
            verify=str(verify or self.certificate.ca),
            config=Config(retries={"mode": "standard", "total_max_attempts": 1}, **config),
            **{name.lower(): value for name, value in (credentials or {}).items()},
        )

    def user(self, *actions):
        """A new user who may do these things. Returns its credentials, as environment variables."""
        name = uuid.uuid4().hex
        document = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]}
        with self._unchecked():
            self._iam.create_user(UserName=name)
            self._iam.put_user_policy(UserName=name, PolicyName="test", PolicyDocument=json.dumps(document))
            key = self._iam.create_access_key(UserName=name)["AccessKey"]
        return {"AWS_ACCESS_KEY_ID": key["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"]}

    def revoke(self, credentials):
        with self._unchecked():
            name = self._iam.get_access_key_last_used(AccessKeyId=credentials["AWS_ACCESS_KEY_ID"])["UserName"]
            self._iam.delete_access_key(UserName=name, AccessKeyId=credentials["AWS_ACCESS_KEY_ID"])

    def requests_seen(self):
        """moto logs each request before it answers."""
        return self._log.read_text().count(" HTTP/1.1")

    def environment(self, credentials):
        """For a proxy that is to have these credentials and no others."""
        inherited = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
        return inherited | credentials | {"AWS_CA_BUNDLE": str(self.certificate.ca)}

    @contextmanager
    def proxy(self, directory, policy, credentials, *arguments, **options):
        """`chaosdyn serve --upstream aws` in front of it, with its policy and state in `directory`."""
        file = Path(directory) / "policy.json"
        file.write_text(json.dumps(policy))
        aws = ("--upstream", "aws", "--aws-endpoint", self.url, "--policy", file, "--state-dir", directory)
        with serving(*aws, *arguments, env=self.environment(credentials), **options) as proxy:
            proxy.direct = self.db
            yield proxy

    @contextmanager
    def _unchecked(self):
        self._check_after(b"inf")
        yield
        self._check_after(b"0")

    def _check_after(self, calls):
        request = urllib.request.Request(f"{self.url}/moto-api/reset-auth", calls, {"Content-Type": "text/plain"})
        urllib.request.urlopen(request, context=ssl.create_default_context(cafile=self.certificate.ca)).close()


@contextmanager
def signed_moto(directory):
    port, certificate, log = free_port(), loopback_certificate(directory), Path(directory) / "moto.log"
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with (
        log.open("w") as output,
        running([*command, "-c", certificate.cert, "-k", certificate.key], port, stderr=output),
    ):
        yield SignedMoto(f"https://localhost:{port}", certificate, log)
