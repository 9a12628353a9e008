import sys

from pynamodb.attributes import UnicodeAttribute
from pynamodb.exceptions import PutError
from pynamodb.indexes import AllProjection, GlobalSecondaryIndex
from pynamodb.models import Model


class ByEmail(GlobalSecondaryIndex):
    class Meta:
        index_name = "ByEmail"
        projection = AllProjection()

    email = UnicodeAttribute(hash_key=True)


class Member(Model):
    class Meta:
        table_name = sys.argv[1]
        max_retry_attempts = 1

    pk = UnicodeAttribute(hash_key=True)
    email = UnicodeAttribute(null=True)
    by_email = ByEmail()


Member("new", email="ada").save()
print(*(member.pk for member in Member.by_email.query("ada")))
try:
    Member("hot").save()
except PutError as error:
    print(error.cause_response_code)
