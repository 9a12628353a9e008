from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from hypothesis import given
from hypothesis import strategies as st

from chaosdyn.proxy.aws.signing import Keys, signed_headers

words = st.text("abcXYZ019+/=", min_size=1)


@given(st.builds(Keys, words, words, st.none() | words), st.binary(), st.integers(0, 2**32))
def test_botocore_comes_to_the_same_signature(keys, body, now):
    ours = signed_headers(keys, "eu-west-1", b"localhost:8443", b"DynamoDB_20120810.PutItem", body, now)
    headers = {name.decode(): value.decode() for name, value in ours.items()}
    authorization = headers.pop("authorization")
    assert headers.get("x-amz-security-token") == keys.session_token

    request = AWSRequest("POST", "https://localhost:8443/", headers, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*keys), "dynamodb", "eu-west-1")
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    names = signer.signed_headers(signer.headers_to_sign(request))
    assert authorization == (
        f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, SignedHeaders={names}, Signature={signature}"
    )
