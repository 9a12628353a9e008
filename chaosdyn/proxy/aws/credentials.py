"""The proxy's own credentials, from the standard chain."""

import asyncio
import logging

import botocore.session
from botocore.credentials import Credentials, RefreshableCredentials
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from chaosdyn.proxy.aws.signing import Keys

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 2

# botocore raises RuntimeError for credentials that are still expired after a refresh.
CREDENTIAL_ERRORS = (BotoCoreError, ClientError, RuntimeError, OSError, ValueError)


def new_session() -> botocore.session.Session:
    session = botocore.session.Session()
    # AWS_ENDPOINT_URL and its kin are there for the app, and may well point at this proxy.
    session.set_config_variable("ignore_configured_endpoint_urls", True)
    return session


class Identity:
    """A call only reads `keys`. Refreshing them can block, so that happens in a thread."""

    def __init__(self, session: botocore.session.Session) -> None:
        """Raises one of CREDENTIAL_ERRORS."""
        self._credentials = _resolve(session)
        self.keys = self._freeze()

    async def keep_fresh(self) -> None:
        failing = False
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            try:
                self.keys, failing = await asyncio.to_thread(self._look_again), False
            except CREDENTIAL_ERRORS as error:
                if not failing:
                    log.error("Can't refresh the AWS credentials, so the old ones stay: %s", type(error).__name__)
                failing = True

    def _look_again(self) -> Keys:
        # botocore reads a credentials file once, but login tools rewrite it.
        if not isinstance(self._credentials, RefreshableCredentials) and self._credentials.method != "env":
            self._credentials = _resolve(new_session())
        return self._freeze()

    def _freeze(self) -> Keys:
        frozen = self._credentials.get_frozen_credentials()
        return Keys(frozen.access_key or "", frozen.secret_key or "", frozen.token)


def _resolve(session: botocore.session.Session) -> Credentials:
    credentials = session.get_credentials()
    if credentials is None:
        raise NoCredentialsError
    return credentials
