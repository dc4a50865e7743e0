"""Errors in the shape that Google's APIs give them."""

_STATUS = {
    "accessDenied": 403,
    "authError": 401,
    "backendError": 503,
    "billingNotEnabled": 403,
    "duplicate": 409,
    "internalError": 500,
    "notFound": 404,
    "policyViolation": 403,
    "quotaExceeded": 403,
    "rateLimitExceeded": 403,
}


class ApiError(Exception):
    def __init__(self, reason, message="Injected by the test.", status=None):
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.status = status or _STATUS.get(reason, 400)

    @property
    def proto(self):
        return {"reason": self.reason, "message": self.message}

    @property
    def body(self):
        return {"error": {"code": self.status, "message": self.message, "errors": [self.proto]}}
