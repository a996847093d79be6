# frozen_string_literal: true

# Declares all of jobwire's options.
class SyncJob < ApplicationJob
  queue_as :sync
  jobwire_options unique_key: ->(account:) { "sync:#{account}" }, unique_while: :queued,
                  strand: -> { "account:#{arguments.first[:account]}" }, expires_in: 10.minutes

  def perform(account:) = note(account)
end
