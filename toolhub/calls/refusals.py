"""Why an action was not done. Each message is for the agent or person who asked."""


class Refusal(Exception):
    status = 422
    code = "refused"


class NotFound(Refusal):
    status = 404
    code = "not-found"


class UnknownTool(NotFound):
    code = "unknown-tool"


class Forbidden(Refusal):
    status = 403
    code = "forbidden"


class Conflict(Refusal):
    status = 409
    code = "conflict"


class LimitReached(Refusal):
    status = 429
    code = "limit-reached"
