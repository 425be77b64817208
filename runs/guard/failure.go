package guard

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// ReadsAsError reports whether a write's result says that the call failed. Most protocols have no flag for that.
// A false alarm costs a review, and a missed error blocks a payment for good, so a result that says both is an error.
func ReadsAsError(result string) bool { return readsAsError(result, 0) }

// OpensAsError reports whether a text's first word announces an error.
func OpensAsError(text string) bool {
	s := scanner{text: text[:min(len(text), briefResult)]}
	w, ok := s.next()
	return ok && outcomeOfWord(w.text) == failed
}

// pythonSpelling is enough for the dicts that frameworks print. One with an apostrophe is then read as text.
var pythonSpelling = strings.NewReplacer("'", `"`, ": None", ": null", ": True", ": true", ": False", ": false")

func readsAsError(result string, depth int) bool {
	if result = strings.TrimSpace(result); strings.ContainsAny(result[:min(1, len(result))], `{["`) {
		if gjson.Valid(result) {
			return valueFails(gjson.Parse(result), depth)
		} else if respelt := pythonSpelling.Replace(result); gjson.Valid(respelt) {
			return valueFails(gjson.Parse(respelt), depth)
		}
	}
	return textFails(result)
}

// valueFails reads an object's verdict from its usual members. Only without one does it look further in, and never at a member such as "reason".
func valueFails(value gjson.Result, depth int) bool {
	const deepest = 4
	if depth > deepest || value.Type != gjson.JSON {
		return depth <= deepest && value.Type == gjson.String && readsAsError(value.Str, depth+1)
	}
	succeeds := false
	for key, member := range value.All() {
		fails, tells := verdictOf(key.Str, member)
		if fails {
			return true
		}
		succeeds = succeeds || tells
	}
	for key, member := range value.All() {
		if !succeeds && (member.Type == gjson.JSON || value.IsArray() || saysMore.MatchString(key.Str)) && valueFails(member, depth+1) {
			return true
		}
	}
	return false
}

var (
	saysMore     = regexp.MustCompile(`(?i)^(message|msg|text|detail|details|content|output|result|response|body|stderr)$`)
	succeededKey = regexp.MustCompile(`(?i)^(is_?)?(ok|success|successful|succeeded)$`)
	errorKey     = regexp.MustCompile(`(?i)^(is_?|has_?)?(err|errors?|exception|failed|failure|fault)(_?(code|message|msg|reason|type))?$`)
	statusKey    = regexp.MustCompile(`(?i)^((http_?)?status(_?code)?|state|outcome|code)$`)
	exitKey      = regexp.MustCompile(`(?i)^(exit_?(code|status)|return_?code)$`)
	goodStatus   = regexp.MustCompile(`(?i)^(2\d\d|ok|success|successful|succeeded|done|complete|completed|paid|refunded|sent|created)$`)
	badStatus    = regexp.MustCompile(`^[45]\d\d$`)
)

// verdictOf says whether one member of an object tells of a failure, or else of a success.
func verdictOf(key string, member gjson.Result) (fails, succeeds bool) {
	text := member.String()
	switch {
	case succeededKey.MatchString(key):
		return strings.EqualFold(text, "false"), strings.EqualFold(text, "true")
	case errorKey.MatchString(key):
		return !isBlank(text) && text != "false" && text != "0" && text != "[]", false
	case exitKey.MatchString(key):
		return text != "0" && text != "", text == "0"
	case statusKey.MatchString(key) && member.Type != gjson.JSON:
		return badStatus.MatchString(text) || textFails(strings.ReplaceAll(text, "_", " ")), goodStatus.MatchString(text)
	}
	return false, false
}

var (
	refusalWords = regexp.MustCompile(`(?i)\b(declined|insufficient|unsuccessful|unable to|could(n't| not)|not (been )?(found|processed|sent|made|paid|allowed|permitted)|` +
		`connection (reset|closed|lost)|bad gateway|too many requests|rate limit)|\b(HTTP(/[\d.]+)?|status( code)?):? [45]\d\d\b|^[45]\d\d (?-i:[A-Z])`)
	receiptWords = regexp.MustCompile(`(?i)^[^.\n]*\b(ok|done|success|successful|successfully|succeeded|sent|paid|refunded|issued|booked|completed|processed|created|deleted)\b`)
	// receiptAsides tell why a call was made, and not how it went.
	receiptAsides = regexp.MustCompile(`(?i)\b(reason|memo): [^.\n]*|\bcannot be (undone|reversed)`)
)

func textFails(text string) bool {
	if len(text) <= briefReceipt && receiptWords.MatchString(text) && !strings.Contains(strings.ToLower(text), "not "+strings.ToLower(receiptWords.FindStringSubmatch(text)[1])) {
		text = receiptAsides.ReplaceAllString(text, "")
	}
	// Pydantic AI ends a tool's error so, whatever its words and its length.
	return strings.HasSuffix(text, "and try again.") || outcomeOf(text) == failed || len(text) <= briefReceipt && showsFailure(text) || len(text) <= briefResult && refusalWords.MatchString(text)
}
