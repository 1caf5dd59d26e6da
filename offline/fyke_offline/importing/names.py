"""The usual names of columns and event types, spelled as `simplified` spells them."""

import re

_USERS = ["customer", "visitor", "reviewer", "member", "client", "account", "buyer", "reader", "shopper"]
_ITEMS = ["movie", "product", "article", "book", "track", "song", "video", "post", "content", "news", "story", "game"]
_ITEMS += ["venue", "place", "business", "listing", "recipe", "anime"]

ALIASES: dict[str, tuple[str, ...]] = {
    "user": ("user|userid|uid", f"({'|'.join(_USERS)})id", "|".join([*_USERS, "username"])),
    "item": (
        "item|itemid|iid",
        f"({'|'.join(_ITEMS)}|clickarticle)id",
        "sku|asin|isbn|stockcode|productcode",
        "|".join(_ITEMS),
    ),
    "ts": (
        "ts|timestamp|eventtime|eventtimestamp|unixtime|unixreviewtime",
        ".*timestamp(ms|utc)?|.*datetime|(click|action|order|purchase|utc)time",
        "time|date|when|created|.*edat|(event|order|invoice|purchase|transaction|review|visit)date|tdat",
    ),
    "type": ("eventtype|actiontype|behaviou?rtype|feedbacktype|interactiontype", "event|eventname|action", "type"),
    "rating": ("rating", "stars|overall|bookrating|score"),
    "city": ("city|cityid",),
    "request_id": ("requestid",),
    "title": ("title", f"(item|{'|'.join(_ITEMS)})(title|name)|headline", "name"),
    "author": ("authorid|creatorid", "author|creator"),
    "lat": ("lat|latitude",),
    "lon": ("lon|lng|longitude", "long"),
    "vector": ("vector|embedding",),
    "published": ("published(at|time|date|on)?|publish(time|date)|pubdate", "releasedate", "createdat(ts)?"),
    "expires": ("expires(at)?|expiry(date)?",),
}
"""For each field, patterns from the surest to the least sure. Any other field goes by its own name alone."""

TYPE_ALIASES = {
    "click": "view|viewed|clicked|pageview|productview|viewitem|pv|read",
    "like": "liked",
    "favorite": "favourite|fav|wishlist|addtowishlist",
    "share": "shared",
    "add_to_cart": "cart|addedtocart|addtobasket",
    "purchase": "purchased|buy|order|transaction",
    "exposure": "impression",
}

_HEADER_TYPES = {"token": "text", "token_seq": "words", "float": "number", "float_seq": "words"}


def untyped(header: str) -> tuple[str, str | None]:
    """The name and form in a header such as RecBole's `user_id:token`."""
    name, _, suffix = header.strip().rpartition(":")
    return (name, _HEADER_TYPES[suffix]) if name and suffix in _HEADER_TYPES else (header.strip(), None)


def simplified(name: str) -> str:
    """`userId`, `User ID` and `user_id:token` are all `userid`."""
    return re.sub(r"[\W_]+", "", untyped(name)[0].casefold())


def matching(field: str, columns: list[str]) -> list[str]:
    """The columns with the surest of the field's usual names."""
    for pattern in ALIASES.get(field, (simplified(field),)):
        if found := [column for column in columns if re.fullmatch(pattern, simplified(column))]:
            return found
    return []
