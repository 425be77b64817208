package guard

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAWritesResultIsReadAsAnErrorOrAReceipt(t *testing.T) {
	for _, result := range []string{
		"Error: card declined", "card declined", "Insufficient funds", "Order not found", "Refund not processed", "HTTP 500", "502 Bad Gateway",
		"Connection reset by peer", "The request was sent. The bank returned an error.", "Not refunded. Reason: timeout", "Reason: billing error",
		"Exit code 1", "The bank is down\n\nFix the errors and try again.",
		`"Error: no"`, `{"success":false}`, `{"ok":false,"message":"no"}`, `{"status":"declined"}`, `{"status":402}`, `{"code":"card_declined"}`,
		`{"status":"ok","error":"partly"}`, `{"errors":[{"id":1}]}`, `{"refund":{"status":"failed"}}`, `{"message":"Could not pay"}`, `{"exit_code":2}`,
		`{'success': False}`, `[{"type":"text","text":"{\"isError\":true}"}]`, `{"error": "cut sho`,
	} {
		assert.True(t, ReadsAsError(result), result)
	}
	for _, result := range []string{
		"", "null", "Order 7 is paid back.", "Refund sent. It cannot be undone.", "Refunded $5. Reason: billing error", "450 dollars were refunded", "Exit code 0",
		`{"receipt":"R-500"}`, `{'status': 'ok', 'error': None}`, `{"ok":true,"error":{},"errors":[]}`, `{"ok":true,"timeout":30}`,
		`{"status":"refunded","reason":"unauthorized"}`, `{"id":"re_1","failure_reason":null,"amount":500}`,
		`{"status":"succeeded","attempts":[{"status":"failed"}]}`, `{"exit_code":0,"stderr":"warning: invalid locale"}`,
	} {
		assert.False(t, ReadsAsError(result), result)
	}
}
