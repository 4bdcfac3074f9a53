"""One account under its several spellings."""

from dataclasses import dataclass

from secjev.packs.recent import DAY, States

_NO_REALM = frozenset({"", "-", ".", "?"})
_MOST_REALMS = 50


@dataclass(slots=True)
class _Realms:
    expires: float = 0
    names: tuple[str, ...] = ()


class Accounts:
    """`CORP\\ana`, `ana@corp.example` and `ana` get one key, until an `ana` of another domain shows up."""

    def __init__(self) -> None:
        self._realms = States(_Realms)
        self._qualified = False

    def key(self, account: str, time: float) -> str:
        user, realm = account.lower(), ""
        if "\\" in user:
            realm, _, user = user.partition("\\")
        elif "@" in user:
            user, _, realm = user.rpartition("@")
        elif not self._qualified:
            return user
        self._realms.tidy(time)
        known = self._realms[user]
        if time > known.expires:
            known.names = ()
        known.expires = time + 30 * DAY
        if realm in _NO_REALM:
            return user if len(known.names) < 2 else f"\\{user}"
        self._qualified = True
        index = next((index for index, name in enumerate(known.names) if _is_same(name, realm)), len(known.names))
        if index == _MOST_REALMS:
            return f"{realm}\\{user}"
        if index == len(known.names) or ("." in realm and "." not in known.names[index]):
            known.names = (*known.names[:index], realm, *known.names[index + 1 :])
        return f"{index}\\{user}" if index else user


def _is_same(one: str, other: str) -> bool:
    """A domain's short name is one part of its full name."""
    return one == other or one in other.split(".")[:-1] or other in one.split(".")[:-1]
