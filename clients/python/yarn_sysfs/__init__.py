"""Find an application's members and addresses through /hadoop/yarn/sysfs, and register your own."""

from .member import Address, Member
from .registrar import RefusedError, Registrar
from .view import ApplicationRemovedError, View

__all__ = ["Address", "ApplicationRemovedError", "Member", "RefusedError", "Registrar", "View"]
