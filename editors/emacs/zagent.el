;;; zagent.el --- zagent-lsp through Eglot  -*- lexical-binding: t -*-

;; M-x zagent starts the server for this project and opens the chat, where C-c C-c sends, C-c C-k stops,
;; C-c C-r retries a failed turn, and C-c C-a lists all else: answers, background tasks and other chats.
;; M-x zagent-edit changes the region in place.

(require 'eglot)
(require 'subr-x)

(defclass zagent-server (eglot-lsp-server) ())

(define-derived-mode zagent-chat-mode text-mode "zagent"
  "A chat with zagent."
  ;; Outside a repository, Eglot would take the chat's folder for a project of its own.
  (setq default-directory (string-remove-suffix ".zagent/chat/" default-directory))
  (font-lock-add-keywords nil '(("^##+ .*" . 'bold) ("^> .*" . 'shadow) ("^\\+.*" . 'success) ("^-[^ ].*" . 'error))))
(add-to-list 'auto-mode-alist '("\\.zagent\\.md\\'" . zagent-chat-mode))
(keymap-set zagent-chat-mode-map "C-c C-c" #'zagent-send)
(keymap-set zagent-chat-mode-map "C-c C-k" #'zagent-stop)
(keymap-set zagent-chat-mode-map "C-c C-r" #'zagent-retry)
(keymap-set zagent-chat-mode-map "C-c C-a" #'eglot-code-actions)

(defun zagent--server ()
  "This project's server, started if need be.  It takes the buffers that no other server has."
  (let ((project (eglot--current-project))
        (modes '(zagent-chat-mode prog-mode text-mode conf-mode)))
    (or (seq-find #'zagent-server-p (gethash project eglot--servers-by-project))
        (if (executable-find "zagent-lsp" t)
            (let ((eglot-sync-connect t))
              (eglot--connect modes project 'zagent-server '("zagent-lsp") (mapcar #'symbol-name modes)))
          (user-error "zagent-lsp is not on `exec-path'.  Install it: run `pipx install .' in a clone of it")))))

(defun zagent (&optional new)
  "Open the chat, or with a prefix argument a NEW one."
  (interactive "P")
  (eglot-execute (zagent--server) `(:command "zagent.chat" :arguments ,(if new ["new"] []))))

(defun zagent--execute-in-chat (command)
  "Run the server's COMMAND for this buffer's chat."
  (eglot-execute (zagent--server) `(:command ,command :arguments [,(eglot-path-to-uri buffer-file-name)])))

(defun zagent-send ()
  "Send what stands under the last heading."
  (interactive)
  (zagent--execute-in-chat "zagent.send"))

(defun zagent-stop ()
  "Stop this chat's turn."
  (interactive)
  (zagent--execute-in-chat "zagent.cancel"))

(defun zagent-retry ()
  "Take up this chat's failed turn again."
  (interactive)
  (zagent--execute-in-chat "zagent.retry"))

(defun zagent-edit (instruction)
  "Have the region, or this line, changed in place as INSTRUCTION says."
  (interactive "sEdit: ")
  (let* ((server (zagent--server))
         (uri (eglot-path-to-uri (or buffer-file-name (user-error "This buffer has no file"))))
         (range (list :start (eglot--pos-to-lsp-position (if (use-region-p) (region-beginning) (point)))
                      :end (eglot--pos-to-lsp-position (if (use-region-p) (region-end) (point))))))
    (zagent--buffer server uri)
    (deactivate-mark)
    (eglot-execute server `(:command "zagent.edit" :arguments [,instruction ,uri ,range]))))

(defun zagent--buffer (server uri)
  "The buffer of URI if SERVER has it, once SERVER has been told of all typing in it."
  (when-let* ((buffer (and uri (find-buffer-visiting (eglot-uri-to-path uri))))
              ((memq buffer (eglot--managed-buffers server))))
    (with-current-buffer buffer (eglot--signal-textDocument/didChange))
    buffer))

(cl-defmethod eglot-client-capabilities ((_ zagent-server))
  (plist-put (copy-sequence (cl-call-next-method)) :experimental '(:zagent (:save t :reload t))))

;; Eglot's own method reports each edit in the echo area, and checks the version before it has counted the last keys.
(cl-defmethod eglot-handle-request ((server zagent-server) (_ (eql workspace/applyEdit)) &key edit &allow-other-keys)
  (let* ((change (elt (plist-get edit :documentChanges) 0))
         (document (plist-get change :textDocument))
         (buffer (zagent--buffer server (plist-get document :uri))))
    (if (not buffer)
        '(:applied :json-false :failureReason "Eglot edits only open files, and cannot move or delete them")
      (with-current-buffer buffer
        (eglot--apply-text-edits (plist-get change :edits) (plist-get document :version) t)
        (eglot--signal-textDocument/didChange))
      '(:applied t))))

(cl-defmethod eglot-handle-request ((server zagent-server) (_ (eql zagent/document/save)) &key uri)
  (let ((buffer (zagent--buffer server uri)) (save-silently t))
    (if (not (and buffer (verify-visited-file-modtime buffer)))
        '(:saved :json-false)
      (with-current-buffer buffer (save-buffer))
      '(:saved t))))

(cl-defmethod eglot-handle-request ((server zagent-server) (_ (eql zagent/document/reload)) &key uri)
  (let ((buffer (zagent--buffer server uri)))
    (if (or (not buffer) (buffer-modified-p buffer))
        '(:reloaded :json-false)
      (with-current-buffer buffer (revert-buffer t t t))
      '(:reloaded t))))

(provide 'zagent)
