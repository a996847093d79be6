# frozen_string_literal: true

require 'rails'

module Jobwire
  # Gives the application `config.jobwire`.
  class Railtie < Rails::Railtie
    config.jobwire = CONFIG

    # Rails 8.2's defaults put off every enqueue until after the commit, without asking the adapter.
    # A row for the outbox has to be written before it.
    initializer 'jobwire.outbox', after: :load_config_initializers do |app|
      options = app.config.active_job
      if CONFIG.outbox_table && options[:enqueue_after_transaction_commit] == true
        options[:enqueue_after_transaction_commit] = false
      end
    end
  end
end
