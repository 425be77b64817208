package door

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/dizgin/dizgin/internal/problem"
)

const (
	// MaxBodyBytes bounds a body where its route states no other limit.
	MaxBodyBytes = 1 << 20

	// A body has readTime to arrive, and a second more for each slowestRate bytes that it declares, up to longestRead.
	readTime    = 30 * time.Second
	slowestRate = 128 << 10
	longestRead = 10 * time.Minute
)

// limitReadTime sets a deadline that net/http lifts at the end of the body, so it never cuts a long answer.
func limitReadTime(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength == 0 {
		return
	}
	allowed := longestRead
	if seconds := r.ContentLength / slowestRate; r.ContentLength > 0 && seconds < int64(longestRead/time.Second) {
		allowed = min(readTime+time.Duration(seconds)*time.Second, longestRead)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(allowed)) // It fails only if the client has gone.
}

// ReadBody reads a body of at most limit bytes, from a caller who has been identified. Its error is a problem.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, err error) {
	if r.ContentLength > limit {
		return nil, problem.New(problem.TooLarge, "body_too_large", "The body has %s; the most that this route takes is %s.",
			humanize.IBytes(uint64(r.ContentLength)), humanize.IBytes(uint64(limit)))
	}
	if r.ContentLength >= 0 {
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	} else {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	}
	if err == nil {
		return body, nil
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, problem.New(problem.TooLarge, "body_too_large", "The body has more than the %s that this route takes.", humanize.IBytes(uint64(limit)))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, problem.New(http.StatusRequestTimeout, "body_too_slow", "The body did not arrive in time. Send it again.")
	}
	return nil, problem.New(http.StatusBadRequest, "invalid_request", "The body could not be read: %v.", err)
}

// CheckText refuses a name, filter or note that a database cannot hold.
func CheckText(text string) error {
	if strings.IndexByte(text, 0) >= 0 || !utf8.ValidString(text) {
		return problem.New(problem.Invalid, "invalid_text", "The text %.40q has a NUL character or is not UTF-8.", text)
	}
	return nil
}

func checkURL(u *url.URL) error {
	for _, values := range u.Query() {
		if err := CheckText(strings.Join(values, " ")); err != nil {
			return err
		}
	}
	return CheckText(u.Path)
}
