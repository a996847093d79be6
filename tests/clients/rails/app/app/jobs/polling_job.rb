# frozen_string_literal: true

# Asks to run again, with no error, and passes on how far it has come.
class PollingJob < ApplicationJob
  def perform(page)
    note(page)
    return if page == 3

    self.arguments = [page + 1]
    retry_job
  end
end
