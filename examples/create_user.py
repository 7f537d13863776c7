"""Nested, validated input and a secret. Users are appended to USERS_FILE (./users.jsonl)."""

import hashlib
import json
import os
from pathlib import Path
from typing import Literal, Self
from uuid import UUID, uuid4

from pydantic import BaseModel, EmailStr, Field, SecretStr, model_validator

from toolhub import define_tool

USERS = Path(os.environ.get("USERS_FILE", "users.jsonl"))


class Notifications(BaseModel):
    channel: Literal["email", "sms", "none"] = "email"
    phone: str | None = Field(default=None, pattern=r"^\+[0-9]{7,15}$")

    @model_validator(mode="after")
    def sms_needs_a_phone(self) -> Self:
        if self.channel == "sms" and self.phone is None:
            raise ValueError("give a phone number to be notified by sms")
        return self


class Preferences(BaseModel):
    theme: Literal["light", "dark"] = "light"
    notifications: Notifications = Notifications()


class NewUser(BaseModel):
    email: EmailStr
    password: SecretStr = Field(min_length=12)
    preferences: Preferences = Preferences()


@define_tool(input=NewUser, idempotency_key=lambda args: args.email.lower())
def create_user(args: NewUser) -> UUID:
    """Create a user and give their id."""
    user_id, salt = uuid4(), os.urandom(16)
    hashed = hashlib.scrypt(args.password.get_secret_value().encode(), salt=salt, n=2**14, r=8, p=5)
    record = args.model_dump(exclude={"password"})
    record |= {"id": str(user_id), "password_hash": f"{salt.hex()}:{hashed.hex()}"}
    with USERS.open("a", encoding="utf-8") as users:
        users.write(json.dumps(record) + "\n")
    return user_id
