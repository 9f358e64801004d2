#include "tools/lsp/server.hpp"

#include "compiler/format/format.hpp"
#include "tools/lsp/channel.hpp"
#include "tools/lsp/protocol.hpp"
#include "tools/lsp/references.hpp"
#include "tools/lsp/trials.hpp"
#include "tools/lsp/worker.hpp"

#include <utility>

namespace reweave::lsp {
namespace {

/// The protocol's codes.
enum class Failure : std::int32_t {
    not_json = -32700,
    invalid_request = -32600,
    unknown_method = -32601,
    invalid_parameters = -32602,
    not_initialized = -32002,
    outdated = -32801,
    failed = -32803,
};

void send(Channel& channel, Json message) {
    message["jsonrpc"] = "2.0";
    channel.send(message.dump(-1, ' ', false, Json::error_handler_t::replace));
}

void notify(Channel& channel, const char* method, Json parameters) {
    send(channel, {{"method", method}, {"params", std::move(parameters)}});
}

/// The duty to answer one request, which any thread may fulfil.
struct Reply {
    std::shared_ptr<Channel> channel;
    Json id;

    void refuse(Failure code, std::string_view message) const {
        send(*channel, {{"id", id}, {"error", {{"code", static_cast<int>(code)}, {"message", message}}}});
    }

    /// `work` gives the result; or nothing, if it has handed the duty on.
    void with(const std::function<std::optional<Json>()>& work) const {
        try {
            if (std::optional<Json> result = work())
                send(*channel, {{"id", id}, {"result", std::move(*result)}});
        } catch (const Json::exception& error) {
            refuse(Failure::invalid_parameters, error.what());
        } catch (const std::exception& error) {
            refuse(Failure::failed, error.what());
        }
    }
};

/// A request about one open file.
struct Question {
    const Json& parameters;
    const Reply& reply;
    Document& document;
    std::shared_ptr<Snapshot> snapshot;

    [[nodiscard]] const Mentions& mentions() const { return snapshot->mentions(); }
    [[nodiscard]] std::size_t offset() const { return offset_of(snapshot->source(), parameters.at("position")); }
    [[nodiscard]] std::size_t index() const { return mentions().at(offset()); }
};

class Server {
  public:
    Server(int input, int output) : channel_(std::make_shared<Channel>(input, output)) {}

    int run() {
        while (const std::optional<std::string> body = channel_->receive()) {
            const Json message = Json::parse(*body, [](int depth, auto&&...) { return depth < deepest; }, false);
            const bool is_call = message.is_object() && message.contains("method") && message["method"].is_string();
            const Reply reply{channel_, is_call ? message.value("id", Json()) : Json()};
            const std::string method = is_call ? message["method"].get<std::string>() : "";
            if (method == "exit")
                break;
            if (!message.is_object())
                reply.refuse(message.is_discarded() ? Failure::not_json : Failure::invalid_request,
                             "not a JSON object");
            else if (is_call && message.contains("id"))
                reply.with([&] { return request(method, message.value("params", Json::object()), reply); });
            else if (is_call && state_ == State::serving)
                notice(method, message.value("params", Json::object()));
            if (state_ == State::serving && !channel_->has_more())
                publish();
        }
        return state_ == State::shut_down ? 0 : 1;
    }

  private:
    enum class State : std::uint8_t { starting, serving, shut_down };
    /// JSON that nests deeper is dropped, since copying it recurses.
    static constexpr int deepest = 100;

    void notice(const std::string& method, const Json& parameters) {
        try {
            if (method == "textDocument/didOpen" || method == "textDocument/didChange") {
                const Json& file = parameters.at("textDocument");
                const Json changes = method.ends_with("Open") ? Json::array({file}) : parameters.at("contentChanges");
                if (!changes.empty())
                    workspace_.update(file.at("uri"), changes.back().at("text"), file.value("version", 0));
            } else if (method == "textDocument/didClose") {
                const std::string uri = parameters.at("textDocument").at("uri");
                workspace_.close(uri);
                notify(*channel_, "textDocument/publishDiagnostics", {{"uri", uri}, {"diagnostics", Json::array()}});
            } else if (method == "textDocument/didSave" || method == "workspace/didChangeWatchedFiles") {
                workspace_.forget_all();
            }
        } catch (const Json::exception& error) {
            notify(*channel_, "window/logMessage", {{"type", 1}, {"message", cat(method, ": ", error.what())}});
        }
    }

    void publish() {
        for (auto& [uri, document] : workspace_.documents) {
            if (!std::exchange(document.is_stale, false))
                continue;
            Json all = Json::array();
            try {
                for (const Fault& fault : faults_of(*workspace_.snapshot(document)))
                    all.push_back(diagnostic_of(workspace_, fault));
            } catch (const std::exception& error) {
                const compiler::Source empty("", "");
                all.push_back(diagnostic_of(workspace_, {{&empty}, true, error.what()}));
            }
            notify(*channel_, "textDocument/publishDiagnostics",
                   {{"uri", uri}, {"version", document.version}, {"diagnostics", std::move(all)}});
        }
    }

    std::optional<Json> request(const std::string& method, const Json& parameters, const Reply& reply) {
        using Handler = std::optional<Json> (*)(Server&, const Question&);
        using Answer = std::optional<Json>;
        static const std::map<std::string, Handler> handlers{
            {"hover", [](Server&, const Question& q) -> Answer { return hover_at(q.mentions(), q.offset()); }},
            {"completion",
             [](Server&, const Question& q) -> Answer { return completions_at(q.mentions(), q.offset()); }},
            {"signatureHelp",
             [](Server&, const Question& q) -> Answer { return signature_help_at(q.mentions(), q.offset()); }},
            {"documentSymbol", [](Server&, const Question& q) -> Answer { return outline_of(q.mentions()); }},
            {"semanticTokens/full",
             [](Server&, const Question& q) -> Answer { return semantic_tokens_of(q.mentions()); }},
            {"documentHighlight", [](Server&, const Question& q) -> Answer { return highlights(q); }},
            {"prepareRename", [](Server&, const Question& q) -> Answer { return prepare_rename(q); }},
            {"formatting", [](Server&, const Question& q) -> Answer { return formatting(q); }},
            {"definition", [](Server& self, const Question& q) -> Answer { return self.definition(q); }},
            {"references", [](Server& self, const Question& q) -> Answer { return self.references(q); }},
            {"rename", [](Server& self, const Question& q) -> Answer { return self.rename(q); }},
            {"codeAction", [](Server& self, const Question& q) -> Answer { return self.actions(q); }},
            {"codeLens", [](Server& self, const Question& q) { return self.lenses(q); }},
        };
        constexpr std::string_view prefix = "textDocument/";
        const auto handler = handlers.find(method.starts_with(prefix) ? method.substr(prefix.size()) : "");
        if (method == "initialize" && state_ == State::starting)
            return initialize(parameters);
        if (state_ == State::starting) {
            reply.refuse(Failure::not_initialized, "'initialize' comes first");
        } else if (state_ == State::shut_down || method == "initialize") {
            reply.refuse(Failure::invalid_request, "it is too late for that");
        } else if (method == "shutdown") {
            state_ = State::shut_down;
            return Json();
        } else if (method == "workspace/executeCommand") {
            verify(parameters, reply);
        } else if (handler == handlers.end()) {
            reply.refuse(Failure::unknown_method, cat("there is no method ", quote(method)));
        } else {
            Document& document = workspace_.document(parameters.at("textDocument").at("uri"));
            return handler->second(*this, {parameters, reply, document, workspace_.snapshot(document)});
        }
        return std::nullopt;
    }

    Json initialize(const Json& parameters) {
        for (const Json& folder : parameters.value("workspaceFolders", Json()))
            workspace_.folders.push_back(path_of_uri(folder.at("uri").get<std::string>()));
        if (const Json root = parameters.value("rootUri", Json()); root.is_string() && workspace_.folders.empty())
            workspace_.folders.push_back(path_of_uri(root.get<std::string>()));
        state_ = State::serving;
        return {{"capabilities", capabilities()}, {"serverInfo", {{"name", "reweave"}}}};
    }

    Json definition(const Question& question) {
        const std::size_t index = question.index();
        const std::optional<Span> span = index != nowhere ? question.mentions().definition_of(index) : std::nullopt;
        return span ? location_of(workspace_, *span) : Json();
    }

    static Json highlights(const Question& question) {
        const Mentions& mentions = question.mentions();
        Json all = Json::array();
        if (const std::size_t index = question.index(); index != nowhere)
            for (const std::size_t same : same_in_file(mentions, mentions, index))
                all.push_back({{"range", range_of(mentions.words[same].token.span)}});
        return all;
    }

    Json references(const Question& question) {
        const bool with_declaration =
            question.parameters.value("context", Json::object()).value("includeDeclaration", true);
        Json all = Json::array();
        if (question.index() == nowhere)
            return all;
        for (const auto& [file, indices] : find_references(workspace_, question.snapshot, question.index())) {
            const std::string uri = workspace_.uri_of(file->source());
            for (const std::size_t index : indices)
                if (const Mention& word = file->mentions().words[index]; with_declaration || word.binder != index)
                    all.push_back({{"uri", uri}, {"range", range_of(word.token.span)}});
        }
        return all;
    }

    static Json prepare_rename(const Question& question) {
        require_renamable(question.mentions(), question.index());
        return range_of(question.mentions().words[question.index()].token.span);
    }

    Json rename(const Question& question) {
        const std::string name = question.parameters.at("newName");
        require_renamable(question.mentions(), question.index());
        const std::vector<References> all = find_references(workspace_, question.snapshot, question.index());
        require_free_name(all, name);
        Json changes = Json::object();
        for (const auto& [file, indices] : all) {
            Json& edits = changes[workspace_.uri_of(file->source())];
            for (const std::size_t index : indices)
                edits.push_back(edit_of(file->mentions().words[index].token.span, name));
        }
        return {{"changes", std::move(changes)}};
    }

    /// A syntax error is on the screen already, so it gets no message.
    static Json formatting(const Question& question) {
        const compiler::Source& source = question.snapshot->source();
        try {
            const std::string formatted = compiler::format(question.document.text, question.document.path);
            if (formatted == question.document.text)
                return Json::array();
            return Json::array({edit_of({&source, 0, source.text().size()}, formatted)});
        } catch (const CompileError&) {
            return nullptr;
        }
    }

    Json actions(const Question& question) {
        return actions_in(workspace_, question.document.uri, *question.snapshot, question.parameters.at("range"));
    }

    [[nodiscard]] Draft draft_of(const Document& document) const {
        return {document.path, document.text, workspace_.unsaved};
    }

    std::optional<Json> lenses(const Question& question) {
        if (!model_comment(question.mentions()))
            return Json::array();
        matcher_.post(question.document.uri, [reply = question.reply, draft = draft_of(question.document),
                                              counter = counter_](bool is_wanted) {
            if (!is_wanted)
                return reply.refuse(Failure::outdated, "a later request has taken its place");
            reply.with([&] { return lenses_of(draft, counter->remarks(draft)); });
        });
        return std::nullopt;
    }

    static Json lenses_of(const Draft& draft, const std::vector<Remark>& remarks) {
        const compiler::Source source(draft.path, draft.text);
        Json all = Json::array();
        for (const auto& [begin, end, text] : remarks)
            all.push_back(
                {{"range", range_of({&source, begin, end})}, {"command", {{"title", text}, {"command", ""}}}});
        return all;
    }

    void verify(const Json& parameters, const Reply& reply) {
        if (parameters.at("command") != verify_command)
            fail("the only command is ", verify_command);
        const std::string uri = parameters.at("arguments").at(0), name = parameters.at("arguments").at(1);
        verifier_.post(uri + ' ' + name, [reply, name, draft = draft_of(workspace_.document(uri))](bool is_wanted) {
            if (!is_wanted)
                return reply.refuse(Failure::outdated, "a later request has taken its place");
            reply.with([&] {
                const auto [passed, verdict, summary, details] = verify_rule(draft, name);
                const std::string message = details.empty() ? summary : cat(summary, '\n', details);
                notify(*reply.channel, "window/showMessage", {{"type", passed ? 3 : 2}, {"message", message}});
                return Json{{"name", name}, {"verdict", verdict}, {"message", message}};
            });
        });
    }

    std::shared_ptr<Channel> channel_;
    State state_ = State::starting;
    Workspace workspace_;
    Worker matcher_, verifier_;
    /// Only the matcher's thread uses it.
    std::shared_ptr<MatchCounter> counter_ = std::make_shared<MatchCounter>();
};

} // namespace

int serve(int input, int output) {
    return Server(input, output).run();
}

} // namespace reweave::lsp
