package gate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agentbox/internal/policy"
)

const methodCall = "tools/call"

// message is as much of a client's as the gate needs.
type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments json.RawMessage
		RequestID json.RawMessage
	}
}

// readMessage refuses what a server might read as another call than the one that is judged here.
func readMessage(line []byte) (m message, err error) {
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return m, nil
	} else if !json.Valid(line) || bytes.ContainsRune(line, '\r') {
		return m, errors.New("it is not one line of JSON")
	}
	var batch []json.RawMessage
	if line[0] == '[' && json.Unmarshal(line, &batch) == nil {
		for _, part := range batch {
			if part[0] == '[' {
				return m, errors.New("it is a batch within a batch")
			} else if inner, err := readMessage(part); err != nil || inner.Method == methodCall {
				return m, errors.Join(err, errors.New("tools have to be called one by one, not in a batch"))
			}
		}
		return m, nil
	}
	misfit := json.Unmarshal(line, &m)
	members, err := membersOf(line)
	if err != nil || m.Method != methodCall {
		return m, err
	}
	for _, member := range members {
		if strings.EqualFold(member.name, "params") {
			_, err = membersOf(member.value)
		}
	}
	if misfit != nil {
		err = errors.New("it does not have the form of a tool call")
	}
	return m, err
}

type member struct {
	name  string
	value json.RawMessage
}

// membersOf fails if two names differ only in case, or not at all: parsers disagree about which counts.
func membersOf(object json.RawMessage) (members []member, err error) {
	const most = 100
	decoder := json.NewDecoder(bytes.NewReader(object))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return nil, nil
	}
	for decoder.More() {
		token, _ := decoder.Token()
		var next member
		next.name, _ = token.(string)
		if err := decoder.Decode(&next.value); err != nil {
			return nil, err
		} else if len(members) == most {
			return nil, fmt.Errorf("it has more than %d fields", most)
		} else if slices.ContainsFunc(members, func(m member) bool { return strings.EqualFold(m.name, next.name) }) {
			return nil, fmt.Errorf("it has the field %.40q twice", next.name)
		}
		members = append(members, next)
	}
	return members, nil
}

// textsOf lists the strings in JSON, each with the name of the nearest field around it.
func textsOf(value json.RawMessage) (texts []policy.Text) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	var read func(field string)
	read = func(field string) {
		token, _ := decoder.Token()
		switch token := token.(type) {
		case string:
			texts = append(texts, policy.Text{Field: field, Value: token})
		case json.Delim:
			for decoder.More() {
				if token == '{' {
					name, _ := decoder.Token()
					field, _ = name.(string)
				}
				read(field)
			}
			_, _ = decoder.Token()
		}
	}
	read("")
	return texts
}

// idOf spells an id in one way.
func idOf(raw json.RawMessage) string {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return `"` + text
	}
	return string(raw)
}

func (m message) respond(member string) []byte {
	id := m.ID
	if id == nil {
		id = []byte("null")
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", id, member)
}

func (m message) failure(text string) []byte {
	quoted, _ := json.Marshal(text)
	return m.respond(`"error":{"code":-32600,"message":` + string(quoted) + "}")
}

// toolError is a result rather than an error of the protocol, which the model would not get to read.
func (m message) toolError(text string) []byte {
	quoted, _ := json.Marshal(text)
	return m.respond(`"result":{"resultType":"complete","content":[{"type":"text","text":` + string(quoted) + `}],"isError":true}`)
}
