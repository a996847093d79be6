# frozen_string_literal: true

module Jobwire
  # What an application sets through `config.jobwire`.
  class Config
    # The server, as a connection string that libpq takes.
    attr_accessor :url
    # True, or a table's name, to enqueue through the application's own database.
    attr_accessor :outbox

    def initialize
      @url = ENV.fetch('JOBWIRE_URL', 'postgres://127.0.0.1:7432/jobs')
      @outbox = false
    end

    # Nil if jobs go straight to jobwire.
    def outbox_table
      return unless outbox

      outbox == true ? 'jobwire_outbox' : outbox.to_s
    end
  end
end
