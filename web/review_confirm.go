package web

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/plaintext"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/web/ui"
)

// confirmation is the dialog of a high-risk decision.
type confirmation struct {
	action kernel.Action
	// edit is an edit's value as the service would carry it out.
	edit []byte
}

// confirmations are the dialogs that come with the page. The others are drawn when they are asked for:
// an edit's depends on what was typed, and a large value is not worth sending once for each button.
func (r reviewView) confirmations() (dialogs []confirmation) {
	if r.asked.action != "" {
		dialogs = append(dialogs, r.asked)
	}
	if r.Risk != kernel.High || len(r.Value) > largestEditable {
		return dialogs
	}
	for _, option := range r.Options {
		if option.Action != kernel.Edit && option.Action != r.asked.action {
			dialogs = append(dialogs, confirmation{action: option.Action})
		}
	}
	return dialogs
}

// exactRow is a member of an object, or all of any other value. Its texts are JSON with nothing invisible left in it.
type exactRow struct {
	key, value string
	changed    bool
	// text is set if the whole value is a string, such as code. value is then its lines, since there is no other row to pass for.
	text bool
}

func isText(value []byte) bool { return gjson.ParseBytes(value).Type == gjson.String }

var plainKey = regexp.MustCompile(`^"[\w.-]+"$`)

// exactKey drops the quotes of a key that reads the same without them.
func exactKey(key gjson.Result) string {
	if plainKey.MatchString(key.Raw) {
		return key.Str
	}
	return plaintext.Reveal(key.Raw)
}

func exactJSON(value gjson.Result) string {
	text, _ := ui.IndentJSON(value.Raw)
	return plaintext.Reveal(text)
}

// exactRows lists all of a value. If it is an edit of before, the members that differ are marked.
func exactRows(value, before []byte) (rows []exactRow) {
	object, was := gjson.ParseBytes(value), gjson.ParseBytes(before).Map()
	if object.Type == gjson.String {
		return []exactRow{{value: plaintext.Reveal(object.Str), text: true}}
	}
	if object.IsObject() {
		for key, member := range object.ForEach {
			changed := before != nil && !review.SameValue([]byte(was[key.Str].Raw), []byte(member.Raw))
			rows = append(rows, exactRow{key: exactKey(key), value: exactJSON(member), changed: changed})
		}
	}
	if rows == nil {
		return []exactRow{{value: exactJSON(object)}}
	}
	return rows
}

// leftOut names the members of before that an edit does not have.
func leftOut(edit, before []byte) string {
	var keys []string
	if object, kept := gjson.ParseBytes(before), gjson.ParseBytes(edit).Map(); object.IsObject() {
		for key := range object.ForEach {
			if !kept[key.Str].Exists() {
				keys = append(keys, exactKey(key))
			}
		}
	}
	return strings.Join(keys, ", ")
}

// notASCII matches words that are not ASCII with the spaces between them, so that a phrase that runs from right to left stays in one piece.
var notASCII = regexp.MustCompile(`[^[:ascii:]]+(?: [^[:ascii:]]+)*`)

// mostMarked keeps a very long text from stalling the browser. Its note still names the characters of the rest.
const mostMarked = 2000

// asciiAndOther cuts a text into pieces, of which every second one is to be marked as not ASCII.
func asciiAndOther(text string) (pieces []string) {
	done := 0
	for _, at := range notASCII.FindAllStringIndex(text, mostMarked) {
		pieces, done = append(pieces, text[done:at[0]], text[at[0]:at[1]]), at[1]
	}
	return append(pieces, text[done:])
}
