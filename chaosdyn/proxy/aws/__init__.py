"""All that is particular to real AWS. Only `hosts` is loaded for any other backend."""
