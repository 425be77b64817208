// Package audit owns the log of what people did: who, when, why, under which policy, and the
// value before and after. An entry commits with the command that it describes, and the database
// refuses to change or delete one.
package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
)

// Entry is one command.
type Entry struct {
	At time.Time
	By auth.Principal
	// Tenant is whose things the command touched. Only those without a tenant see an entry with "".
	Tenant string
	// Action is "noun.verb", such as "key.revoke", and Subject is that noun's id.
	Action, Subject, Reason string
	// These are stored as JSON, and may hold payloads. A []byte is taken to be JSON already.
	Policy, Before, After any
}

const columns = `id, at, actor_id, actor_name, actor_role, tenant, action, subject, reason, policy, value_before, value_after`

const maxReason = 2000

// CheckReason refuses a reason that is too long to be one.
func CheckReason(reason string) error {
	if length := utf8.RuneCountInString(reason); length > maxReason {
		return problem.New(problem.Invalid, "reason_too_long", "The reason has %d characters; the limit is %d.", length, maxReason)
	}
	return nil
}

// Record appends an entry in the command's own transaction.
func Record(ctx context.Context, tx *db.Tx, e Entry) error {
	if err := CheckReason(e.Reason); err != nil {
		return err
	}
	id, err := uuid.NewV7() // sorts by time
	if err != nil {
		return err
	}
	values := []any{id.String(), e.At.UnixMilli(), e.By.ID, e.By.Name, e.By.Role, e.Tenant, e.Action, e.Subject, e.Reason}
	for _, value := range []any{e.Policy, e.Before, e.After} {
		text, err := encode(value)
		if err != nil {
			return fmt.Errorf("audit %s of %s: %w", e.Action, e.Subject, err)
		}
		values = append(values, text)
	}
	_, err = tx.Exec(ctx, `INSERT INTO audit_log (`+columns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`, values...)
	return err
}

func encode(value any) ([]byte, error) {
	if text, ok := value.([]byte); ok {
		value = json.RawMessage(text)
	}
	if text, ok := value.(json.RawMessage); ok && len(text) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(value)
	if string(text) == "null" {
		return nil, nil
	}
	return text, err
}

// Item is a stored Entry.
type Item struct {
	ID      string          `json:"id"`
	At      time.Time       `json:"at"`
	By      auth.Principal  `json:"by"`
	Tenant  string          `json:"tenant,omitempty"`
	Action  string          `json:"action"`
	Subject string          `json:"subject"`
	Reason  string          `json:"reason,omitempty"`
	Policy  json.RawMessage `json:"policy,omitempty"`
	Before  json.RawMessage `json:"before,omitempty"`
	After   json.RawMessage `json:"after,omitempty"`
}

// Filter selects entries; a zero field selects all.
type Filter struct {
	Tenant string
	// Actor is a principal's id or name.
	Actor string
	// Action is a whole action, or a noun for all of its actions.
	Action  string
	Subject string
	// From is included and To is not.
	From, To time.Time
}

// List returns a page of the entries that by may see, newest first.
func List(ctx context.Context, from db.Querier, by auth.Principal, f Filter, paging listing.Paging) (listing.Page[Item], error) {
	if err := by.Require(auth.ReadAudit); err != nil {
		return listing.Page[Item]{}, err
	}
	tenant, err := by.Scope(f.Tenant)
	if err != nil {
		return listing.Page[Item]{}, err
	}
	var q listing.Query
	q.Given("tenant = ?", tenant)
	q.Given("subject = ?", f.Subject)
	q.Given("id < ?", paging.After)
	if f.Actor != "" {
		q.Where("(actor_id = ? OR actor_name = ?)", f.Actor, f.Actor)
	}
	if f.Action != "" {
		// "/" is the byte after ".".
		q.Where("action >= ? AND action < ? AND (action = ? OR action > ?)", f.Action, f.Action+"/", f.Action, f.Action+".")
	}
	if !f.From.IsZero() {
		q.Where("at >= ?", f.From.UnixMilli())
	}
	if !f.To.IsZero() {
		q.Where("at < ?", f.To.UnixMilli())
	}
	// A noun or a range of time is not in the order of ids, so the page is picked from an index before any row is read.
	items, err := db.All(ctx, from, scan,
		`SELECT `+columns+` FROM audit_log WHERE id IN (SELECT id FROM audit_log`+q.Page("id DESC", paging)+`) ORDER BY id DESC`, q.Args()...)
	return listing.Of(items, paging, func(item Item) string { return item.ID }), err
}

func scan(row db.Scanner) (item Item, err error) {
	err = row.Scan(&item.ID, db.Time(&item.At), &item.By.ID, &item.By.Name, &item.By.Role, &item.Tenant, &item.Action, &item.Subject,
		&item.Reason, (*[]byte)(&item.Policy), (*[]byte)(&item.Before), (*[]byte)(&item.After))
	return item, err
}
