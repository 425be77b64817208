package web

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/url"
	"strings"

	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/problem"
)

// form reads the fields of a POST, with the line ends that were typed and not the CRLF that browsers send.
func (v *visit) form() (url.Values, error) {
	body, err := door.ReadBody(v.w, v.r, door.MaxBodyBytes)
	if err != nil {
		return nil, err
	}
	fields, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, unreadableForm(err)
	}
	return fields, tidyFields(fields)
}

// withForm makes a handler of one that needs the fields of a POST. A form that cannot be read gets the error page.
func withForm(h func(*visit, url.Values) error) handler {
	return func(v *visit) error {
		form, err := v.form()
		if err != nil {
			return err
		}
		return h(v, form)
	}
}

// upload is a file that came with a form. It has no name if none was chosen.
type upload struct {
	name string
	data []byte
}

// formWithFile reads a form that may hold one file, of about limit bytes at most. Nothing is written to disk.
func (v *visit) formWithFile(limit int64) (fields url.Values, file upload, err error) {
	body, err := door.ReadBody(v.w, v.r, limit+door.MaxBodyBytes)
	if err != nil {
		return nil, file, err
	}
	v.r.Body = io.NopCloser(bytes.NewReader(body))
	parts, err := v.r.MultipartReader()
	fields = url.Values{}
	for err == nil {
		var part *multipart.Part
		var data []byte
		if part, err = parts.NextPart(); err == nil {
			data, err = io.ReadAll(part)
		}
		switch {
		case err != nil:
		case part.FileName() != "":
			file = upload{name: part.FileName(), data: data}
		default:
			fields.Add(part.FormName(), string(data))
		}
	}
	// A form that is cut short gives an error that only wraps EOF.
	if err != io.EOF { //nolint:errorlint
		return nil, upload{}, unreadableForm(err)
	}
	return fields, file, tidyFields(fields)
}

func tidyFields(fields url.Values) error {
	for _, values := range fields {
		for i, value := range values {
			if err := door.CheckText(value); err != nil {
				return err
			}
			values[i] = strings.ReplaceAll(value, "\r\n", "\n")
		}
	}
	return nil
}

func unreadableForm(err error) error {
	return problem.New(problem.Invalid, "invalid_form", "The form could not be read: %v.", err)
}
