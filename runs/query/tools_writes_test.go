package query

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhichNamesLookLikeWrites(t *testing.T) {
	for want, names := range map[bool]string{
		true: `refund, Refund, REFUND, send_email, deleteUser, DeleteUser, DELETE_USER, delete-user, deleteuser, SENDEMAIL, Send Email, sendSMSNow,
			Bash, PowerShell, shell, exec_command, run_terminal_cmd, apply_patch, Write, NotebookEdit, search_replace, str_replace_editor,
			issue_refund, process_refund, refundOrder, refund2, make_payment, process_payment, place_order, transfer_funds, book_flight, update_status,
			refund_status_update, get_or_create_user, find_and_delete, user_delete, slack_post_message, github_create_issue, git_push, run_query,
			mcp__billing__refund, mcp__search__delete_index, billing.refund, stripe.refunds.create, search/delete_index, lookup::sendEmail,
			mark_as_read, post_status_update, s3PutObject, delete.user, send_email.v2`,
		false: `get_refund_status, list_payments, getRefundStatus, GET_REFUND, getrefund, refund_status, refundstatus, refund_policy, refunds,
			calculate_refund, search, Read, Grep, WebFetch, BashOutput, lookup_order, order, payments, settings, address, postgres, markdown, sender,
			deleted_items, list_deleted_users, get_last_update, get_post, email_search, git_log, read_and_summarize, check_transfer, weather, payment_status,
			mcp__refund__get_status, mcp__delete_me__list, refund.status, mcp__shell__weather, shell/list_sessions, transfer_to_billing, transfer_back_to_triage,
			final_answer, (other), 退款, _, and, `,
	} {
		for name := range strings.SplitSeq(names, ",") {
			assert.Equal(t, want, looksLikeWrite(strings.TrimSpace(name)), name)
		}
	}
}
