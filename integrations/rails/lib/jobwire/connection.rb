# frozen_string_literal: true

require 'io/wait'

module Jobwire
  # One connection to jobwire, which never waits for ever on a server that has fallen silent.
  class Connection
    SILENCE_SECONDS = 10
    OPTIONS = {
      connect_timeout: SILENCE_SECONDS,
      # Bounds a write to a host that has gone, which the wait for a reply does not cover.
      tcp_user_timeout: SILENCE_SECONDS * 1000,
      # Keeps a firewall from forgetting the connection between two rare enqueues.
      keepalives_idle: 60,
      client_encoding: 'UTF8',
      fallback_application_name: 'jobwire-rails'
    }.freeze
    # The SQLSTATE classes for a lost node, a conflict, a lack of resources and a shutdown.
    TRANSIENT_CLASSES = %w[08 40 53 57].freeze

    # Whether the same statement may work later. An error of the network has no SQLSTATE.
    def self.transient?(error)
      state = error.result&.error_field(PG::PG_DIAG_SQLSTATE)
      state ? state.start_with?(*TRANSIENT_CLASSES) : true
    end

    def initialize(url)
      @pg = PG.connect(url, **OPTIONS)
    end

    # Returns the rows, as text by column name.
    def query(sql, values)
      @pg.send_query_params(sql, values)
      raise PG::ConnectionBad, "jobwire has been silent for #{SILENCE_SECONDS} s" unless @pg.block(SILENCE_SECONDS)

      @pg.get_last_result.to_a
    end

    # An idle connection has nothing to read, unless the server has closed it. To find that out
    # before a statement is sent matters: afterwards, nobody knows whether the statement ran.
    def usable?
      @pg.transaction_status == PG::PQTRANS_IDLE && !@pg.socket_io.wait_readable(0)
    end

    def close = @pg.close

    # Closes a copy that was inherited through a fork. Closing says goodbye to the server, which
    # would end the parent's session too, so that goes to the null device.
    def close_quietly
      return if @pg.finished?

      @pg.socket_io.reopen(IO::NULL) if @pg.status == PG::CONNECTION_OK
      close
    end
  end
end
