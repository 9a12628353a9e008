"""Nothing may reach AWS, whatever the machine is set up for."""

import os


def isolate():
    for name in [name for name in os.environ if name.upper().startswith(("AWS_", "CHAOSDYN_", "HTTP_", "HTTPS_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
