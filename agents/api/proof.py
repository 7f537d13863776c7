from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from agents import access
from agents.api.authentication import caller_of
from agents.api.responses import documented
from toolhub.audit.receipts import Receipt
from toolhub.calls.proving import receipt_for, receipt_text
from toolhub.calls.refusals import Forbidden


class ReceiptView(APIView):
    @extend_schema(
        operation_id="get_receipt",
        summary="Get a call's receipt",
        description="For auditors and admins. It proves the call to anyone with the public key.",
        responses=documented({200: Receipt}, 403, 404, 409),
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        caller = caller_of(request)
        if not access.may_audit(caller):
            raise Forbidden("Only auditors and admins can get receipts.")
        receipt = receipt_for(access.find_call(caller, id).id)
        return HttpResponse(receipt_text(receipt), content_type="application/json")


urlpatterns = [path("calls/<str:id>/receipt", ReceiptView.as_view())]
