"""Encodes the requests on standard input with the `tokenizers` library, and the tokenizer.json that is named."""

import json
import sys

from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(sys.argv[1])
tokenizer.no_truncation()
tokenizer.no_padding()


def encode(request):
    tokenizer.encode_special_tokens = not request["parseSpecial"]
    encoding = tokenizer.encode(request["tokenize"], add_special_tokens=request["addSpecial"])
    return {"ids": encoding.ids, "offsets": encoding.offsets}


json.dump([encode(request) for request in json.load(sys.stdin)], sys.stdout)
