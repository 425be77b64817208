package query

import (
	"slices"
	"strings"
	"unicode"

	"github.com/dizgin/dizgin/internal/tools"
)

// A name is read like a short command: its first verb says what the tool does.

// role is what a word says of the tool in whose name it stands.
type role int

const (
	// writes is a verb that changes something.
	writes role = iota + 1
	// mayWrite is a noun as well: refund writes, but refund_status and refund_list do not.
	mayWrite
	// reads is a verb that only looks.
	reads
	// report is a noun for something that is looked at.
	report
)

var roles = func() map[string]role {
	all := map[string]role{}
	for r, words := range map[role]string{
		writes: `activate add append apply approve assign attach ban buy cancel clear close confirm create deactivate delete destroy disable
			edit enable erase exec execute forward grant insert install kill make merge mkdir modify move notify overwrite pay place provision
			publish purge put reboot reimburse reject remove rename replace reply reset restart restore revert revoke rm rollback rotate
			save sell send set submit subscribe suspend terminate truncate uninstall unsubscribe update upload upsert wipe withdraw write`,
		mayWrite: `archive bash book charge checkout cmd commit deploy deposit drop email invite mark patch payment payout post powershell purchase push
			refund release reserve run schedule sh shell shutdown sms terminal trade transfer tweet wire zsh`,
		reads: `analyze browse calculate check compute count describe download estimate explain fetch find get glob grep has inspect is
			list load look lookup ls preview query read retrieve search show summarize validate verify view`,
		report: `amount balance details diff eligibility history info log logs output policy quote rate rates reason reasons result
			results state stats status summary`,
	} {
		for word := range strings.FieldsSeq(words) {
			all[word] = r
		}
	}
	return all
}()

// looksLikeWrite guesses from a tool's name, in any case and namespace, whether a call changes something.
func looksLikeWrite(name string) bool {
	bare := tools.BareName(name)
	words := wordsOf(bare[strings.LastIndexAny(bare, "/:")+1:])
	if len(words) == 1 {
		words = splitOffVerb(words[0])
	}
	// In delete.user and delete_user.v2, what looks like a namespace is the verb.
	if whole := wordsOf(name); len(whole) > 0 && whole[0] != "mcp" && !slices.ContainsFunc(words, func(word string) bool { return roles[word] != 0 }) {
		words = whole
	}
	if len(words) > 2 && words[0] == "transfer" && (words[1] == "to" || words[1] == "back") {
		return false // It is a handoff between agents.
	}
	// Each clause of find_and_delete counts.
	for start, end := 0, 0; end <= len(words); end++ {
		if end == len(words) || words[end] == "and" || words[end] == "or" || words[end] == "then" {
			if clauseWrites(words[start:end]) {
				return true
			}
			start = end + 1
		}
	}
	return false
}

func clauseWrites(words []string) (may bool) {
	for i, word := range words {
		switch roles[word] {
		case writes:
			return true
		case reads:
			// Editors have search_replace. In run_query and mark_as_read, the word is no verb.
			return slices.Equal(words[i+1:], []string{"replace"}) || may && (word == "query" || words[i-1] == "as")
		case mayWrite:
			may = true
		case report:
			may = false
		}
	}
	return may
}

// wordsOf gives "send", "sms" and "now" for send_sms_now, SEND-SMS-NOW and sendSMSNow.
func wordsOf(name string) (words []string) {
	for piece := range strings.FieldsFuncSeq(name, func(c rune) bool { return !unicode.IsLetter(c) }) {
		letters, start := []rune(piece), 0
		for i := 1; i <= len(letters); i++ {
			if i == len(letters) || unicode.IsUpper(letters[i]) && (unicode.IsLower(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
				words, start = append(words, strings.ToLower(string(letters[start:i]))), i
			}
		}
	}
	return words
}

// splitOffVerb reads sendemail as two words. Short verbs begin too many other words, such as address and postgres.
func splitOffVerb(word string) []string {
	for length := len(word) - 3; length >= 4 && roles[word] == 0; length-- {
		verb, rest := word[:length], word[length:]
		ending := slices.Contains([]string{"ing", "ings", "ers", "ors", "able", "ment", "ments", "ion", "ions", "ance"}, rest)
		if !ending && (roles[verb] == writes || roles[verb] == mayWrite && length >= 6) {
			return []string{verb, rest}
		}
	}
	return []string{word}
}
